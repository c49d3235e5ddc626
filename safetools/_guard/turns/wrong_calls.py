"""Finds what is wrong with a call, and says it to the log and to the model."""

import contextlib
import itertools
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.fields import Json, keys_in
from safetools._base.log import log
from safetools._base.names import as_much_as_a_name
from safetools._check.altered_keys import AlteredKey, altered_keys
from safetools._check.rename import json_path
from safetools._check.tool import CheckedTool
from safetools._guard.arguments import key_correction, unknown_tool
from safetools._guard.history import FunctionCall
from safetools._guard.scope import Scope
from safetools._guard.transcript import BegunCall, Expectation, Reply
from safetools._guard.turns.outcomes import UNEXPECTED

NO_TURN = {"model": None, "response_id": None}  # as the toolbox knows neither
_MOST_LOGGED = 20  # keys of one call


def fault_of(call: BegunCall, scope: Scope, expected: Expectation) -> str | None:
    """Find and set a call's `fault`: by its name when it begins, by its keys once it is whole."""
    if not call.is_inspected:
        if not scope.is_offered(call.name, expected.allowed):
            call.fault = "unexpected"
        elif not call.is_whole:
            return None
        else:
            found = [_altered(call, tool, scope) for tool in scope.namesakes(call.name)]
            if found and all(found):
                call.fault, call.altered_keys = "altered", found[0]
                call.lacks_required_key = all(map(_fails_by_itself, found))
        call.is_inspected = True
    return call.fault


def _fails_by_itself(keys: list[AlteredKey]) -> bool:
    """Whether a missing required key keeps a call with these wrong keys from doing harm.

    A dispatcher may not check an inner object, so a key that is missing there is no help to a
    misspelt optional one elsewhere.
    """
    lacking = [key for key in keys if key.lacks_required]
    return len(lacking) == len(keys) or any(not key.path for key in lacking)


def may_turn_out_wrong(call: BegunCall, scope: Scope) -> bool:
    """Whether the latest piece of a streamed call must be held back.

    That is so while the call has no argument yet, and once it has an undeclared key or all of its
    text, since it is then about to be judged.
    """
    if not (tool := scope.called(call.name)) or not tool.outlines:
        return False
    if not call.argument_paths:
        return not call.argument_text or call.is_whole
    with contextlib.suppress(TranslationError):  # translating the piece raises it
        latest = FunctionCall(call.name, _skeleton(call.argument_paths[call.good_paths :]))
        unnamed = tool.outlines.unnamed_keys(scope.translated_by(tool, latest).args, scope.matcher)
        if any(each.outline.declared for each in unnamed):
            return True
    call.good_paths = len(call.argument_paths)
    return False


def _written(call: BegunCall) -> FunctionCall:
    args = _skeleton(call.argument_paths) if call.argument_paths else call.arguments
    return FunctionCall(call.name, args)


def _altered(call: BegunCall, tool: CheckedTool, scope: Scope) -> list[AlteredKey]:
    try:
        written = _written(call)
        if tool.is_flat and tool.declared_keys.issuperset(keys_in(written.args)):
            return []
        found = altered_keys(tool, scope.translated_by(tool, written).args, scope.matcher)
        return list(itertools.islice(found, _MOST_LOGGED))
    except TranslationError:  # translating the answer raises it
        return []


def _skeleton(paths: list[Any]) -> Any:
    """A value with the keys of streamed arguments. The items of an array are merged into one."""
    root: dict[Any, Any] = {}
    for path in paths:
        holder = root
        for step in json_path.parse(str(path)):
            holder = holder.setdefault(0 if isinstance(step, int) else step, {})

    def with_arrays(value: dict[Any, Any]) -> Any:
        members = {key: with_arrays(member) for key, member in value.items()}
        return [members[0]] if 0 in members else members

    return with_arrays(root)


def correction(call: BegunCall, scope: Scope, expected: Expectation) -> str:
    """The error that answers a wrong call, in the toolbox's words."""
    tool = scope.called(call.name)
    if call.fault == "altered" and tool:
        args = scope.translated_by(tool, _written(call)).args
        if words := key_correction(tool, args, scope.matcher, keys_only=bool(call.argument_paths)):
            return words
    names = scope.callable_tools.by_wire_name
    return unknown_tool(str(call.name), (n for n in names if scope.is_offered(n, expected.allowed)))


def log_wrong_calls(reply: Reply, scope: Scope, turn: Json) -> None:
    """Log each wrong key and name. `turn` has the fields that say which turn it is."""
    for call in reply.calls:
        tool = scope.called(call.name)
        if call.fault == "unexpected":
            log_unknown_tool(turn, scope.name_to_show(call.name))
        elif tool:
            about = {**turn, "tool": tool.plan.original_name}
            if call.name not in (tool.plan.name, tool.plan.original_name):
                log("warning", "safetools.altered_name", **about, written=call.name)
            for altered in call.altered_keys:
                key = as_much_as_a_name(altered.key, tool.declared_keys)
                log("warning", "safetools.altered_key", **about, path=altered.meant, key=key)
    for said in reply.candidates.values():
        if said.finish_reason in UNEXPECTED and not any(call.fault for call in said.calls):
            log_unknown_tool(turn, None)


def log_unknown_tool(turn: Json, tool: str | None) -> None:
    log("warning", "safetools.unknown_tool", **turn, tool=tool)
