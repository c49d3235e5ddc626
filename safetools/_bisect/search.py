"""Decides which trial to make next, until a tool is found guilty. It sends nothing itself.

While a fault shows every time, one trial settles each question, and halving finds the tool. Once
equal requests have differed, every trial so far is weighed as evidence instead.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from safetools._base.frozen import FrozenMap
from safetools._base.policy import Policy
from safetools._base.rule_table import property_rule
from safetools._bisect.diagnosis import Diagnosis, Outcome, Trial
from safetools._bisect.evidence import Evidence
from safetools._bisect.renames import TrialRenames
from safetools._check.tool import check
from safetools._tools.declaration import Declaration

Fails = Callable[[Sequence[int], Mapping[str, str]], bool]

# A fault that shows 70% of the time hides three times running in under 3% of cases.
_PASSES_TO_ACQUIT = 3
_TRIALS_FOR_A_TOOL = 15  # what it takes to find and cure one among 512
_TRIALS_FOR_A_PAIR = 21  # about what it takes to find and check one among 64 tools
_SURE = 0.997  # the probability at which a tool is named, or all are cleared
_SURE_AT_THE_END = 0.985  # the same, once no request is left
_ODDS_FOR_A_CURE, _ODDS_AGAINST = 1000, 10
_NO_CURE = "no rename of a property cures it; look at its name, description and structure"
_MORE_CALLS = "raise max_calls to let the search finish"
_NO_RENAME = FrozenMap()


T = TypeVar("T")


class _Stop(Exception):
    """Ends a search that has no tool to name."""

    def __init__(self, outcome: Outcome, remark: str) -> None:
        self.outcome, self.remark = outcome, remark


class _OutOfCalls(Exception):
    """Ends a search that has used up `max_calls`."""


class _NotSteady(Exception):
    """The trials do not fit a fault that shows every time."""


class Search:
    """One search. `fails` sends the tools with the given indexes, under further renames."""

    def __init__(
        self,
        declarations: Sequence[Declaration],
        fails: Fails,
        max_calls: int,
        on_call: Callable[[Trial], object] | None = None,
        policy: Policy | None = None,
    ) -> None:
        self.trials: list[Trial] = []
        self._names = [declaration.name for declaration in declarations]
        self._everything = list(range(len(declarations)))
        self._renames = TrialRenames(declarations, policy or Policy())
        self._fails = fails
        self._max_calls = max_calls
        self._on_call = on_call
        self._verdicts: dict[tuple[frozenset[int], FrozenMap], list[bool]] = {}
        self._evidence = Evidence(len(declarations))
        self._guilty: list[int] = []
        self._cure = _NO_RENAME

    def run(self, confirm: int) -> Diagnosis:
        outcome: Outcome = "found"
        try:
            try:
                remark = self._search_steady(confirm)
            except _NotSteady:
                self._guilty, self._cure = [], _NO_RENAME
                remark = self._search_flaky()
        except _Stop as stop:
            outcome, remark, self._guilty = stop.outcome, stop.remark, []
        except _OutOfCalls:
            outcome, remark = "out-of-calls", _MORE_CALLS
            if all(trial.failed for trial in self.trials):  # then anything would look guilty
                self._guilty = []
        tools = tuple(self._names[tool] for tool in self._guilty)
        paths = self._renames.paths(self._cure, self._guilty) if self._cure else ()
        return Diagnosis(outcome, tools, paths, self._cure, tuple(self.trials), remark)

    # A fault that shows every time

    def _search_steady(self, confirm: int) -> str:
        for times in range(1, 2 * confirm + 1):
            verdicts = self._trials("confirm", self._everything, times=times)
            if any(verdicts) and not all(verdicts):
                raise _NotSteady
            if any(verdicts) and times == confirm:
                break
        else:
            raise _Stop("not-reproduced", "every request passed")
        guilty = smallest_subset(self._everything, lambda t: self._trials("narrow", t)[0], most=2)
        if guilty is None or not self._holds_up(guilty):
            raise _NotSteady
        self._guilty = guilty
        cure = self._find_cure(lambda rename: not self._trials("rename", guilty, rename)[0])
        if not cure:
            everything = FrozenMap(self._renames.candidates(guilty)[0])
            if everything and len(guilty) == 1:  # a pair has spent its trials
                self._trials("rename", guilty, everything, _PASSES_TO_ACQUIT)  # once may be chance
            if all(trial.failed for trial in self.trials) and self._trials("control", [])[0]:
                raise _Stop("not-reproduced", "it fails with no tools too")
            if any(not all(v) for (_, rename), v in self._verdicts.items() if rename):
                raise _NotSteady
            return _NO_CURE
        is_safe = self._renames.is_safe(cure, self._everything)
        is_healthy = is_safe and not self._trials("check the fix", self._everything, cure)[0]
        passes = 2 * _PASSES_TO_ACQUIT  # there may be a second culprit, or the cure was luck
        if is_healthy:  # a cure that the lint does not explain gets the trials that are to spare
            spare = _TRIALS_FOR_A_TOOL - (len(self.trials) - confirm)
            passes = 1 if any(map(property_rule, cure)) else min(1 + spare, _PASSES_TO_ACQUIT)
        if any(self._trials("check the fix", guilty, cure, passes)):
            raise _NotSteady
        self._cure = cure
        if is_safe and not is_healthy:
            return "with all the tools the turn still fails; apply this fix and bisect again"
        return self._remark_on_cure()

    def _holds_up(self, guilty: list[int]) -> bool:
        """Whether these tools fail whenever they are sent, and pass if any one is left out."""
        if any(not all(v) and tools.issuperset(guilty) for (tools, _), v in self._verdicts.items()):
            return False
        if not all(self._trials("check", guilty, times=2)):
            return False
        if len(guilty) == 1:
            return True
        # A flaky culprit that passes alone looks like half of a pair, so this is where more trials
        # help most. A short search can afford them.
        spare = _TRIALS_FOR_A_PAIR - sum(trial.purpose != "confirm" for trial in self.trials)
        passes = max(_PASSES_TO_ACQUIT, spare // 2)
        return not any(any(self._trials("check", [tool], times=passes)) for tool in guilty)

    # A fault that shows only sometimes

    def _search_flaky(self) -> str:
        tool = self._weigh_tools()
        self._guilty = [tool]
        with_tool, without = self._evidence.tallies(tool)
        rates = (
            f"{with_tool[0]} of {sum(with_tool)} requests with it failed, and {without[0]} of "
            f"{sum(without)} without"
        )
        try:
            self._cure = self._find_cure(lambda rename: self._weigh_cure(tool, rename))
        except _OutOfCalls:
            return f"{rates}; to look for a rename, raise max_calls"
        return "; ".join(filter(None, [rates, self._remark_on_cure() if self._cure else _NO_CURE]))

    def _weigh_tools(self) -> int:
        guilt = self._evidence.guilt()
        with contextlib.suppress(_OutOfCalls):
            while max(guilt) < _SURE and 1 - sum(guilt) < _SURE:
                self._send("weigh", self._evidence.next_subset(guilt), _NO_RENAME)
                guilt = self._evidence.guilt()
        suspect = guilt.index(max(guilt))
        if guilt[suspect] >= _SURE_AT_THE_END:
            return suspect
        failures = f"{sum(t.failed for t in self.trials)} of {len(self.trials)} requests failed"
        if sum(guilt) < 0.5:
            raise _Stop("intermittent", f"{failures}, whichever tools they had")
        likeliest = f"{self._names[suspect]} is the likeliest tool, at {guilt[suspect]:.0%}"
        raise _Stop("intermittent", f"{failures}; {likeliest}; {_MORE_CALLS}")

    def _weigh_cure(self, tool: int, rename: FrozenMap) -> bool:
        """Try a rename until the odds are clear either way."""
        times = 1
        while True:
            verdicts = self._trials("rename", [tool], rename, times)
            odds = self._evidence.odds_of_a_cure(tool, (sum(verdicts), verdicts.count(False)))
            if not 1 / _ODDS_AGAINST < odds < _ODDS_FOR_A_CURE:
                return odds > 1
            times = len(verdicts) + 1

    # Both

    def _find_cure(self, cures: Callable[[FrozenMap], bool]) -> FrozenMap:
        aliases, likeliest = self._renames.candidates(self._guilty)

        def rename(names: list[str]) -> FrozenMap:
            return FrozenMap({name: aliases[name] for name in names})

        names = smallest_subset(
            list(aliases), lambda some: cures(rename(some)), most=len(aliases), first_cut=likeliest
        )
        return rename(names or [])

    def _remark_on_cure(self) -> str:
        if not self._renames.is_safe(self._cure, self._everything):
            return "this rename is unsafe in another of the tools; `safetools lint` says where"
        if refused := self._renames.still_refused(self._cure):
            listed = ", ".join(refused[:5]) + (", ..." if len(refused) > 5 else "")
            return f"harmless here, but the guard refuses them unless renamed or allowed: {listed}"
        return ""

    def _trials(
        self, purpose: str, tools: list[int], rename: FrozenMap = _NO_RENAME, times: int = 1
    ) -> list[bool]:
        """At least `times` verdicts on this request, counting those from before."""
        verdicts = self._verdicts.setdefault((frozenset(tools), rename), [])
        while len(verdicts) < times:
            self._send(purpose, tools, rename)
        return verdicts

    def _send(self, purpose: str, tools: list[int], rename: FrozenMap) -> None:
        if len(self.trials) >= self._max_calls:
            raise _OutOfCalls
        failed = self._fails(tools, rename)
        self._verdicts.setdefault((frozenset(tools), rename), []).append(failed)
        if not rename:
            self._evidence.add(tools, failed)
        self.trials.append(Trial(purpose, tuple(self._names[t] for t in tools), rename, failed))
        if self._on_call:
            self._on_call(self.trials[-1])


def expected_calls(declarations: Sequence[Declaration], confirm: int) -> int:
    """The most requests that a search needs, if one property of one tool fails every time."""
    sizes = (len(check(each, Policy(), structure=False).property_names) for each in declarations)
    halvings = (len(declarations) - 1).bit_length() + max(sizes, default=0).bit_length()
    return confirm + halvings + 7  # the checks of the tool and of the fix, and a wrong first guess


def smallest_subset(
    items: Sequence[T], has_effect: Callable[[list[T]], bool], *, most: int, first_cut: int = 0
) -> list[T] | None:
    """At most `most` of `items` that were seen to have the effect, or `None`.

    The shortest prefix with the effect ends in an item that is needed. That item is kept, and the
    search goes on before it until the kept ones suffice, so a pair costs twice one item rather
    than a try of every pair. `first_cut` is the length of a prefix that is likely to be enough.
    """
    essential: list[T] = []
    rest = list(items)
    while rest and len(essential) < most:
        without, with_effect = 0, len(rest)
        while with_effect - without > 1:
            cut = first_cut if without < first_cut < with_effect else (without + with_effect) // 2
            if has_effect(rest[:cut] + essential):
                with_effect = cut
            else:
                without = cut
        is_assumed = with_effect == len(rest) and not essential
        essential.insert(0, rest[with_effect - 1])
        if has_effect(essential):
            return essential
        if is_assumed and not has_effect(rest):
            return None
        rest = rest[: with_effect - 1]
    return None
