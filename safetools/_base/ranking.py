"""Sorts findings by importance, and folds repeated ones into one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from safetools._base.findings import Finding
from safetools._base.names import KEYWORDS, counted, printable, quoted
from safetools._base.rule_table import PRECAUTION, RULES

_MOST_NAMED = 20
_MOST_REPEATED = 3


class Ranking(NamedTuple):
    """Findings by their weight. A real API has a hundred precautions for each hard keyword."""

    keywords: list[Finding]
    other_errors: list[Finding]
    precautions: list[Finding]  # the `reserved-word` findings, which a text folds into one
    warnings: list[Finding]


def by_weight(findings: Iterable[Finding]) -> Ranking:
    report = Ranking([], [], [], [])
    for finding in findings:
        if finding.severity != "error":
            report.warnings.append(finding)
        elif finding.rule == PRECAUTION:
            report.precautions.append(finding)
        elif finding.rule == "keyword" or (finding.path and finding.name in KEYWORDS):
            report.keywords.append(finding)
        else:
            report.other_errors.append(finding)
    return report


def tally(findings: Sequence[Finding]) -> str:
    """The distinct names, the most frequent first: `id (60), type (53)`."""
    counts = Counter(finding.name for finding in findings)
    named = [f"{name} ({count})" for name, count in counts.most_common(_MOST_NAMED)]
    return printable(", ".join([*named, "..."] if len(counts) > _MOST_NAMED else named))


def folded(precautions: Sequence[Finding]) -> list[Finding]:
    """One finding that stands for all of these, at the place of the first."""
    if len(precautions) < 2:
        return list(precautions)
    first = precautions[0]
    tools = counted(len({(each.file, each.tool) for each in precautions}), "tool")
    names = ", ".join(map(quoted, sorted({each.name for each in precautions})[:_MOST_NAMED]))
    message = (
        f"{len(precautions)} properties of {tools} have a name with a meaning of its own in "
        f"Python: {tally(precautions)}; the first is {first.path} in {first.tool}"
    )
    hint = (
        f'this is a precaution, with no known failure: pass ignore={{"reserved-word"}} or '
        f"allow={{{names}}} to send them as they are, or auto_rename=True"
    )
    where = first.file, first.line, first.column
    return [Finding(first.rule, first.severity, "", "", "", "", message, hint, *where)]


def without_repeats(findings: Sequence[Finding]) -> list[Finding]:
    """The findings, with one for a name or a shared schema that has one fault again and again."""
    groups: defaultdict[object, list[int]] = defaultdict(list)
    for index, each in enumerate(findings):
        place = (
            each.name
            if _is_of_the_name(each)
            else (each.path, each.message.rpartition(" (")[0] or each.message)
        )
        groups[(each.rule, place, each.hint) if each.path or each.pointer else index].append(index)
    kept = dict(enumerate(findings))
    for first, *others in (each for each in groups.values() if len(each) > _MOST_REPEATED):
        tools = {(findings[index].file, findings[index].tool) for index in (first, *others)}
        count = f"{len(others) + 1} properties of {counted(len(tools), 'tool')} have this"
        count += " name" if _is_of_the_name(findings[first]) else ""
        kept[first] = replace(findings[first], message=f"{findings[first].message}; {count}")
        for index in others:
            del kept[index]
    return list(kept.values())


def _is_of_the_name(finding: Finding) -> bool:
    return finding.rule in RULES and RULES[finding.rule].is_cured_by_alias


def for_reading(findings: Iterable[Finding]) -> list[Finding]:
    keywords, other_errors, precautions, warnings = by_weight(findings)
    return [
        *without_repeats([*keywords, *other_errors]),
        *folded(precautions),
        *without_repeats(warnings),
    ]
