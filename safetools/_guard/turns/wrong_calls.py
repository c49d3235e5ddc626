"""Inspects each call that a model makes, and logs what is wrong with it."""

import contextlib
import itertools
import re
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.fields import keys_in
from safetools._base.log import log
from safetools._base.names import MAX_TOOL_LENGTH
from safetools._check.altered_keys import altered_keys
from safetools._check.rename import json_path
from safetools._guard.history import FunctionCall
from safetools._guard.scope import Scope
from safetools._guard.turns.transcript import (
    ANY_TOOL,
    BegunCall,
    Entry,
    SentRequest,
    since_the_user_spoke,
)
from safetools._schema.typed import as_number

_MOST_LOGGED = 20  # keys of one call
_LONG_NUMBER = re.compile(r"[0-9][0-9_]+[0-9]")  # it may be the user's data


def inspect_call(call: BegunCall, scope: Scope, sent: SentRequest) -> None:
    """Set a call's `fault`: by its name when it begins, and by its keys once it is closed."""
    if not call.is_named:
        call.is_named = True
        _inspect_name(call, scope, sent)
    if call.is_closed and not call.is_inspected:
        call.is_inspected = True
        with contextlib.suppress(TranslationError):  # translating the answer raises it
            _inspect_keys(call, scope, sent)
        if sent.expectation.has_run:
            _compare_with_the_past(call, scope, sent)
        if call.call_id:
            made = _essence(scope, call.name, call.arguments)
            scope.guard.memory.streams.put(("call", str(call.call_id)), made, len(str(made)))


def log_unknown_tool(model: str | None, name: object) -> None:
    tool = None if name is None else str(name)[:MAX_TOOL_LENGTH]
    log("warning", "safetools.unknown_tool", model=model, tool=tool)


def _inspect_name(call: BegunCall, scope: Scope, sent: SentRequest) -> None:
    tool = scope.called(call.name)
    if not scope.is_offered(call.name, sent.expectation.allowed):
        call.fault = "withheld" if tool else "made-up"
        # Not for a later interaction without `tools`: the server may have kept the earlier ones.
        if scope.offered.tools or not scope.earlier.may_have_functions:
            log_unknown_tool(sent.model, scope.original_name(call.name))
    elif tool and call.name not in (tool.plan.name, name := tool.plan.original_name):
        log("warning", "safetools.altered_name", model=sent.model, tool=name, written=call.name)


def _inspect_keys(call: BegunCall, scope: Scope, sent: SentRequest) -> None:
    if call.fault or not (tool := scope.called(call.name)):
        return
    written = _skeleton(call.argument_paths) if call.argument_paths else call.arguments
    if tool.declared_keys.issuperset(keys_in(written)):
        return
    args = scope.from_wire(FunctionCall(call.name, written)).args
    for altered in itertools.islice(altered_keys(tool, args, scope.matcher), _MOST_LOGGED):
        call.fault = "altered"
        about = {"model": sent.model, "tool": tool.plan.original_name, "path": altered.meant}
        log("warning", "safetools.altered_key", **about, key=_LONG_NUMBER.sub("*", altered.key))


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


def _essence(scope: Scope, name: object, args: Any) -> tuple[object, object]:
    """A call as a handler would get it, so that `"5"` and `5` are one argument."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(member) for key, member in value.items()}
        return list(map(plain, value)) if isinstance(value, list) else as_number(value)

    with contextlib.suppress(TranslationError):
        name, args, _ = scope.from_wire(FunctionCall(name, args))
    return name, plain(args or {})


def _compare_with_the_past(call: BegunCall, scope: Scope, sent: SentRequest) -> None:
    """Note whether an equal call has run since the user last spoke, and log its third time."""
    past = since_the_user_spoke(sent.body)
    calls = (_essence(scope, each.name, each.value) for each in past if each.kind == "call")
    own = _essence(scope, call.name, call.arguments)

    def answers_an_equal_call(result: Entry) -> bool:
        made = scope.guard.memory.streams.get(("call", str(result.call_id)))
        if made := next(calls, made):
            return bool(made == own)
        return scope.original_name(result.name) in (
            own[0],
            ANY_TOOL,
        )  # only the server knows, so it may

    earlier = [each.value for each in past if each.kind == "result" and answers_an_equal_call(each)]
    call.has_run_before = bool(earlier)
    if len(earlier) == 2 and earlier[0] == earlier[1]:
        tool = scope.original_name(call.name)
        log("warning", "safetools.repeated_call", model=sent.model, tool=tool)
