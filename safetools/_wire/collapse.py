"""A turn that ended in `MALFORMED_FUNCTION_CALL`."""

from typing import Any

from safetools._check.one import suspects
from safetools._errors import MalformedCallError
from safetools._log import logger
from safetools._names import printable
from safetools._wire.fields import each
from safetools._wire.guard import Scope

MALFORMED = "MALFORMED_FUNCTION_CALL"

_OTHER_CAUSES = (
    "no declaration is a known suspect; other causes are a very long string argument, a used-up "
    "output budget (max_output_tokens), and plain flakiness"
)
_HOW_TO_BISECT = (
    "if it repeats, find the declaration with safetools.bisect(client, model=..., contents=..., "
    "tools=...), or with `safetools bisect`"
)
_MOST_NAMED = 20


def is_collapsed(answer: Any) -> bool:
    for candidate in each(answer, "candidates"):
        if MALFORMED in (candidate.get("finishReason"), candidate.get("finish_reason")):
            return True
    return False


def report(scope: Scope, model: str, answer: Any, *, may_raise: bool = True) -> None:
    """Log or raise. Nothing is taken from `answer`: its `finishMessage` can hold user data."""
    guard = scope.guard
    if guard.on_malformed is None:
        return
    found = [f for tool in scope.plans.tools for f in suspects(tool.declaration, guard.policy)]
    found.sort(key=lambda finding: (finding.rule != "keyword", finding.rule == "reserved-word"))
    named = [printable(f"{f.tool}: {f.path} [{f.rule}]") for f in found[:_MOST_NAMED]]
    if len(found) > _MOST_NAMED:
        named.append(f"and {len(found) - _MOST_NAMED} more")
    advice = _HOW_TO_BISECT if found else f"{_OTHER_CAUSES}; {_HOW_TO_BISECT}"
    if guard.on_malformed == "raise" and may_raise:
        lines = [f"{model} ended its turn in {MALFORMED}", *(f"  suspect: {s}" for s in named)]
        raise MalformedCallError("\n".join([*lines, f"  help: {advice}"]), answer, model, found)
    logger().warning("safetools.malformed_call", model=model, suspects=named, help=advice)
