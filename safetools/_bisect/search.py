"""The steps of the search. It sends nothing itself."""

from collections.abc import Callable, Mapping, Sequence

from safetools._bisect.diagnosis import Diagnosis, Outcome, Trial
from safetools._bisect.narrowing import needed
from safetools._check.one import check
from safetools._declarations.declaration import Declaration
from safetools._findings import RULE_NAMES, UNIGNORABLE
from safetools._frozen import FrozenMap
from safetools._names import property_rule
from safetools._policy import Policy
from safetools._rename.aliases import property_alias

Fails = Callable[[Sequence[int], Mapping[str, str]], bool]

# A fault that shows 70% of the time hides three times running in under 3% of cases.
_PASSES_TO_ACQUIT = 3
_TRIALS_FOR_A_PAIR = 21  # about what it takes to find and check one among 64 tools
_SUSPICION = {"keyword": 0, "invalid-property-name": 1, "reserved-word": 2, None: 3}
_FLAKY = (
    "halving needs a fault that shows every time; try a prompt or a temperature with which it does"
)


class _Stop(Exception):
    def __init__(self, outcome: Outcome, remark: str) -> None:
        self.outcome, self.remark = outcome, remark


class Search:
    """`fails` sends the tools with the given indexes, under a rename map."""

    def __init__(
        self,
        declarations: Sequence[Declaration],
        fails: Fails,
        max_calls: int,
        on_call: Callable[[Trial], object] | None = None,
    ) -> None:
        self.trials: list[Trial] = []
        self._declarations = declarations
        self._everything = list(range(len(declarations)))
        self._fails = fails
        self._max_calls = max_calls
        self._on_call = on_call
        self._verdicts: dict[tuple[frozenset[int], FrozenMap], list[bool]] = {}
        self._guilty: list[int] = []
        self._cure = FrozenMap()

    def run(self, confirm: int) -> Diagnosis:
        try:
            self._confirm(confirm)
            self._guilty = self._find_tools()
            outcome: Outcome = "found"
            remark = self._find_cure()
        except _Stop as stop:
            outcome, remark = stop.outcome, stop.remark
            if all(trial.failed for trial in self.trials):  # then anything would look guilty
                self._guilty = []
        policy = Policy(rename=self._cure)
        guilty = [self._declarations[index] for index in self._guilty]
        paths = (r.path for each in guilty for r in check(each, policy, structure=False).renames())
        tools = tuple(each.name for each in guilty)
        return Diagnosis(
            outcome, tools, tuple(dict.fromkeys(paths)), self._cure, tuple(self.trials), remark
        )

    def _confirm(self, times: int) -> None:
        failures = sum(self._trials("confirm", self._everything, times=times))
        if failures == 0:
            raise _Stop("not-reproduced", "every request passed")
        if failures < times:
            raise _Stop("intermittent", f"{failures} of {times} equal requests failed; {_FLAKY}")

    def _find_tools(self) -> list[int]:
        guilty = needed(self._everything, lambda tools: self._trials("narrow", tools)[0], most=2)
        if guilty is None:
            raise _Stop("intermittent", f"no tool or pair failed alone; {_FLAKY}")
        if not self._holds_up(guilty):
            raise _Stop("intermittent", f"the trials contradict each other; {_FLAKY}")
        return guilty

    def _holds_up(self, guilty: list[int]) -> bool:
        """The set fails whenever it is sent, and without any one member it does not."""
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

    def _find_cure(self) -> str:
        aliases = self._aliases()
        suspicion = {name: _SUSPICION[property_rule(name)] for name in aliases}
        names = sorted(aliases, key=suspicion.__getitem__)
        likeliest = sum(
            level == suspicion[names[0]] < _SUSPICION[None] for level in suspicion.values()
        )

        def cures(names: list[str]) -> bool:
            rename = {name: aliases[name] for name in names}
            return not self._trials("rename", self._guilty, rename)[0]

        renamed = needed(names, cures, most=len(names), first_cut=likeliest)
        if renamed is None:
            if all(trial.failed for trial in self.trials) and self._trials("control", [])[0]:
                raise _Stop("not-reproduced", "it fails with no tools too")
            return "no rename of a property cures it; look at its name, description and structure"
        self._cure = FrozenMap({name: aliases[name] for name in renamed})
        if not self._is_safe(self._cure, self._everything):
            return "this rename is unsafe in another of the tools; `safetools lint` says where"
        if self._trials("check the fix", self._everything, self._cure)[0]:
            # Either there is a second culprit, or the cure was luck.
            cure, self._cure = self._cure, FrozenMap()
            if any(self._trials("check the fix", self._guilty, cure, times=2 * _PASSES_TO_ACQUIT)):
                return f"a rename seemed to cure it, and then did not; {_FLAKY}"
            self._cure = cure
            return "with all the tools the turn still fails; apply this fix and bisect again"
        left = {n for i in self._everything for n in self._names(i) if n not in self._cure}
        if refused := sorted(filter(property_rule, left)):
            listed = ", ".join(refused[:5]) + (", ..." if len(refused) > 5 else "")
            return f"harmless here, but the guard refuses them unless renamed or allowed: {listed}"
        return ""

    def _aliases(self) -> dict[str, str]:
        """An alias for each name of the guilty tools that can be renamed, free in every tool."""
        names = [self._names(index) for index in self._everything]
        taken = {name for each in names for name in each}
        aliases = {}
        for name in dict.fromkeys(name for index in self._guilty for name in names[index]):
            aliases[name] = property_alias(name, taken)
            taken.add(aliases[name])
        if self._is_safe(aliases, self._guilty):
            return aliases
        return {
            name: alias
            for name, alias in aliases.items()
            if self._is_safe({name: alias}, self._guilty)
        }

    def _names(self, index: int) -> list[str]:
        graphs = check(self._declarations[index], Policy(), structure=False).graphs.values()
        return [name for graph in graphs for node in graph.objects for name in node.properties]

    def _is_safe(self, rename: Mapping[str, str], tools: list[int]) -> bool:
        policy = permissive(rename)
        return not any(
            check(self._declarations[i], policy, structure=False).findings for i in tools
        )

    def _trials(
        self,
        purpose: str,
        tools: list[int],
        rename: Mapping[str, str] | None = None,
        times: int = 1,
    ) -> list[bool]:
        """At least `times` verdicts on this request, counting those from before."""
        frozen = FrozenMap(rename or {})
        verdicts = self._verdicts.setdefault((frozenset(tools), frozen), [])
        while len(verdicts) < times:
            if len(self.trials) >= self._max_calls:
                raise _Stop("out-of-calls", "raise max_calls to let the search finish")
            verdicts.append(self._fails(tools, frozen))
            names = tuple(self._declarations[index].name for index in tools)
            self.trials.append(Trial(purpose, names, frozen, verdicts[-1]))
            if self._on_call:
                self._on_call(self.trials[-1])
        return verdicts


def permissive(rename: Mapping[str, str]) -> Policy:
    """Renames these names, and lets every other pass as it is."""
    return Policy(rename=rename, ignore=RULE_NAMES - UNIGNORABLE)


def expected_calls(declarations: Sequence[Declaration], confirm: int) -> int:
    """At most, if one property of one tool fails every time."""
    graphs = (check(each, Policy(), structure=False).graphs.values() for each in declarations)
    sizes = (
        sum(len(node.properties) for graph in each for node in graph.objects) for each in graphs
    )
    halvings = (len(declarations) - 1).bit_length() + max(sizes, default=0).bit_length()
    return confirm + halvings + 5  # the checks of the tool and of the fix, and a wrong first guess
