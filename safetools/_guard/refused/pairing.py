"""Matches the results of one round with its calls, and says what is left over on each side."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable
from typing import NamedTuple

from safetools._base.fields import Json

_Key = Callable[[Json], Hashable]


class Pairing(NamedTuple):
    """Each result with its call, the calls that have no result, and the results with no call."""

    pairs: list[tuple[Json, Json]]
    unanswered: list[Json]
    strays: list[Json]


def _field(name: str) -> _Key:
    return lambda holder: str(holder[name]) if holder.get(name) else None


def pair(calls: list[Json], results: list[Json], tools: Container[str]) -> Pairing:
    """Pair by id, then by name, and last whatever is left if those calls all have one name.

    Several calls and results that look alike are paired in order, and only if they are equally
    many. Otherwise they are left over, since a guess could give a call another one's result.
    So is a result under the name of another of the known `tools`.
    """
    left = Pairing([], calls, results)
    left = _paired_by(left, _field("id"), _field("id"), is_certain=True)
    left = _paired_by(left, _field("id"), _field("name"))  # a result named after its call's id
    left = _paired_by(left, _field("name"), _field("name"))
    names = {str(call.get("name") or "") for call in left.unanswered}
    is_another_tools = names != {""} and any(str(r.get("name")) in tools for r in left.strays)
    if len(names) > 1 or is_another_tools:
        return left
    return _paired_by(left, lambda call: True, lambda result: True)


def _paired_by(
    left: Pairing, of_call: _Key, of_result: _Key, *, is_certain: bool = False
) -> Pairing:
    """Pair those with equal keys. If a key `is_certain`, a lone call gets its first result."""
    groups = defaultdict[Hashable, tuple[list[Json], list[Json]]](lambda: ([], []))
    for result in left.strays:
        groups[of_result(result)][0].append(result)
    for call in left.unanswered:
        groups[of_call(call)][1].append(call)
    pairs = [
        (result, call)
        for key, (results, calls) in groups.items()
        if key and (len(results) == len(calls) or (is_certain and len(calls) == 1))
        for result, call in zip(results, calls, strict=False)
        if not (result.get("id") and call.get("id")) or result["id"] == call["id"]
    ]
    paired = {id(holder) for both in pairs for holder in both}
    return Pairing(
        left.pairs + pairs,
        [call for call in left.unanswered if id(call) not in paired],
        [result for result in left.strays if id(result) not in paired],
    )
