"""Makes a report's figures, and the sentence that says what to do next."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from safetools._base.fields import Json
from safetools._base.rule_table import RULES, Grade
from safetools._guard.turns.outcomes import KINDS
from safetools._report.counts import Counts, RecordedFinding
from safetools._report.statistics import SIGNIFICANCE, Sample, Verdict, compare, interval
from safetools._report.turns import Turns

_CURED_BY_NAMES = {kind.name for kind in KINDS if kind.is_lost and not kind.remedy}
_CURED_BY_RETRIES = {kind.name for kind in KINDS if kind.tried_to_call or kind.may_be_chance}
_BY_KIND: dict[str, str] = {
    "refused": "settle what the guard refuses, with --auto-rename if that is an unsafe name",
    "rejected": "read the notes on Gemini's 400s, some of which the guard mends unless it observes",
    **{kind.name: kind.remedy for kind in KINDS if kind.remedy},
}


class Difference(NamedTuple):
    """What one model lost on two sides, which are labels or kinds of names."""

    model: str
    sides: tuple[str, str]
    before: Sample
    after: Sample
    loses: Verdict
    p_value: float

    def __str__(self) -> str:
        before, after = (side or "the unlabelled" for side in self.sides)
        shares = f"{percent(self.after.share)} against {percent(self.before.share)}"
        if self.loses == "cannot tell":
            return f"For {self.model}, the calls so far cannot tell {after} from {before}"
        share, word = ("the same share", "as") if self.loses == "the same" else (self.loses, "than")
        sides = f"with {after} {word} with {before}"
        return f"{self.model} loses {share} of its calls {sides} ({shares})"


def _present(turns: Turns) -> dict[str, Turns]:
    """The turns of each model's present deploy."""
    models = turns.by("model").items()
    return {name: each.by("label")[each.present_label()] for name, each in models}


def _on_refusals(turns: Turns, counts: Counts) -> str:
    """The sentence that comes first if the guard refuses requests in a present deploy."""
    present = _present(turns).values()
    if refused := sum(each.losses()["refused"] for each in present):
        return f"The guard refused {refused:,} of {sum(e.requests for e in present):,} requests. "
    is_uncounted = counts.refusals and not counts.counts_refusals
    return "The guard refused requests, which these figures leave out. " if is_uncounted else ""


def conclusion(turns: Turns, differences: Sequence[Difference]) -> str:
    """`differences` are those that a team is deciding on, the most telling first."""
    if not (count := turns.count()):
        return "No turn is recorded: record some requests that offer functions, and look again."
    if not turns.losses():
        most = percent(interval(0, count)[1])
        return (
            f"None of {count:,} turns was lost, so the true share is likely under {most}: there "
            "is nothing to cure so far."
        )
    present = _present(turns)
    endings = {
        "more": "go back, or find what else has changed",
        "fewer": "keep that if nothing else has changed; {}",
        "the same": "{}",
        "cannot tell": "keep recording; {}",
    }
    for verdict, ending in endings.items():
        for difference in differences:
            if difference.loses != verdict:
                continue
            now = present[difference.model]
            if not difference.after.turns:
                ending = "find out why it has stopped calling"
            elif verdict == "cannot tell" and not now.still_lost:  # which is no cure yet
                ending = "keep recording"
            return f"{difference}: {ending.format(_next_step(now))}."
    step = _next_step(max(present.values(), key=lambda each: each.still_lost))
    return f"{turns.still_lost:,} of {turns.requests:,} requests were still lost: {step}."


def _next_step(turns: Turns) -> str:
    """What can help against the losses of the present deploy."""
    standing = turns.losses(lambda kind: not kind.retried) or turns.losses()
    if not turns.still_lost:
        return "nothing is left to cure"
    worst = "refused" if standing["refused"] else standing.most_common(1)[0][0]
    if worst in _CURED_BY_NAMES and worst in turns.losses(lambda kind: kind.names == "unsafe"):
        if "renamed" in turns.by("names") or any(
            "auto_rename" in each for each in turns.by("label")
        ):
            return "rename the unsafe names that are still sent, which `safetools lint` lists"
        return "guard it with --auto-rename, to see whether its unsafe names are the cause"
    can_be_retried = worst in turns.losses(lambda kind: kind.api in ("generate", "interactions"))
    is_default = any(
        re.match(r"guard\b(?!.*(retry_mal|act_on))", each) for each in turns.by("label")
    )
    has_retries = is_default or turns.count(lambda kind: kind.retried)
    if can_be_retried and worst in _CURED_BY_RETRIES and not has_retries:
        return "let the guard retry, which it does without --observe and --retry-malformed 0"
    if worst in _BY_KIND:
        return _BY_KIND[worst]
    if worst in turns.losses(lambda kind: kind.api == "generate"):
        return "run with --incidents FOLDER, and give one of them to `safetools bisect --incident`"
    return "give the tools and a failing prompt to `safetools bisect`"


def percent(share: float) -> str:
    """A share as text, in which a rare loss never reads as none."""
    decimals = max(1, -math.floor(math.log10(100 * share))) if share else 0
    return f"{share:.{decimals}%}"


_MOST_TOOLS = 10
_ORDER = {"unsafe": 0, "renamed": 1}  # side by side

_Pair = tuple[str, tuple[str, str], Sample, Sample]


def summary(counts: Counts) -> Json:
    turns = Turns(counts.turns)
    models = dict(sorted(turns.by("model").items()))
    of_labels, of_names = list(_labels_in_turn(models)), list(_unsafe_and_renamed(models))
    significance = SIGNIFICANCE / (len(of_labels) + len(of_names) or 1)
    changes, comparisons = (
        [Difference(*pair, *compare(pair[2], pair[3], significance)) for pair in pairs]
        for pairs in (of_labels, of_names)
    )
    # The change to the present label is the one to decide on. Names decide only where it cannot.
    latest = {e.model: e for e in changes if e.sides[1] == models[e.model].present_label()}
    undecided = (
        e for e in comparisons if e.model not in latest or latest[e.model].loses == "cannot tell"
    )
    return {
        "groups": [
            _group(model, label, names, group)
            for model, of_model in models.items()
            for label, of_label in of_model.by("label").items()
            for names, group in sorted(
                of_label.by("names").items(), key=lambda e: _ORDER.get(e[0], 2)
            )
        ],
        "changes": [
            {
                "model": each.model,
                "before": each.sides[0],
                "after": each.sides[1],
                "loses": each.loses,
            }
            for each in changes
        ],
        "comparisons": [
            {"model": each.model, "renamed_loses": each.loses, "p_value": each.p_value}
            for each in comparisons
        ],
        "surges": [
            {"model": model, "lost": surge[0], "latest": surge[1]}
            for model, of_model in models.items()
            if (surge := of_model.recent_surge())
        ],
        "tools": [
            {"tool": tool, "lost": lost}
            for tool, lost in counts.tool_losses.most_common(_MOST_TOOLS)
        ],
        "findings": list(_findings(counts)),
        "rejections": [
            {
                "model": model,
                "label": label,
                **vars(each),
                "faults": dict(each.faults.most_common()),
            }
            for (model, label), each in counts.rejections.items()
        ],
        "refusals": [{"error": error, "tool": tool} for error, tool in counts.refusals],
        "torn_lines": counts.torn_lines,
        "cut_off_files": counts.cut_off_files,
        "conclusion": _on_refusals(turns, counts)
        + conclusion(turns, [*latest.values(), *undecided]),
    }


def _labels_in_turn(models: dict[str, Turns]) -> Iterator[_Pair]:
    for model, turns in models.items():
        for (before, old), (after, new) in itertools.pairwise(turns.by("label").items()):
            yield model, (before, after), old.final_losses(), new.final_losses()


def _unsafe_and_renamed(models: dict[str, Turns]) -> Iterator[_Pair]:
    """Only first attempts are compared, so that retries are not taken for the rename's work."""
    for model, turns in models.items():
        if (by_names := turns.by("names")).keys() >= {"unsafe", "renamed"}:
            samples = by_names["unsafe"].first_attempts(), by_names["renamed"].first_attempts()
            yield model, ("unsafe names", "the rename"), *samples


def _group(model: str, label: str, names: str, group: Turns) -> Json:
    turns, losses = group.count(), group.losses()
    return {
        "model": model,
        "label": label,
        "names": names,
        "turns": turns,
        "lost": losses.total(),
        "share": losses.total() / turns,
        "interval": interval(losses.total(), turns),
        "kinds": dict(losses.most_common()),
        "first_attempts": group.requests,
        "first_attempts_lost": group.lost_at_first,
        "retries": group.retries,
        "won_back": group.won_back,
        "still_lost": group.still_lost,
        "retry_tokens": group.retry_tokens,
    }


def _findings(counts: Counts) -> Iterator[Json]:
    """Errors before precautions and warnings, and those of one rule together."""
    by_weight = defaultdict(list)
    for finding in counts.findings:
        weight = finding.severity, _is_precaution(finding), finding.rule != "keyword", finding.rule
        by_weight[weight].append(finding)
    for _, findings in sorted(by_weight.items()):
        for finding in findings:
            yield {**finding._asdict(), "settled_by": _settled_by(finding)}


def _settled_by(finding: RecordedFinding) -> list[str]:
    """The flags of which any one settles a finding. With none, the declaration must change."""
    flags = ["--auto-rename"] if finding.alias_cures else []
    return [*flags, f"--ignore {finding.rule}"] if _is_precaution(finding) else flags


def _is_precaution(finding: RecordedFinding) -> bool:
    return finding.rule in RULES and RULES[finding.rule].grade is Grade.PRECAUTION
