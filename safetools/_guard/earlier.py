"""`EarlierCalls`: puts the calls and results of a history back as the model wrote them."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from safetools._base.fields import Json, replace
from safetools._base.names import is_tool_name
from safetools._guard.arguments import key_correction
from safetools._guard.history import CallIdentity, FunctionCall
from safetools._guard.scope import NOT_MADE, Scope

_PREFIXED = re.compile(rf"{NOT_MADE}[\w./:-]*\w")
_LONGEST_ERROR = 300
_CHECK_THE_CALL = "{} was not run. Check that it may be called, and that it declares each key."


class _PastCall(NamedTuple):
    """A call of a history, as the application has it and as the model wrote it."""

    given: FunctionCall
    written: FunctionCall


class EarlierCalls:
    """Translates one history, in order. A history never fails a request, so nothing here raises."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._by_id: dict[Hashable, _PastCall] = {}
        self._unanswered: defaultdict[str, deque[_PastCall]] = defaultdict(
            deque
        )  # by the given name

    def begin_model_turn(self) -> None:
        """Note that the results from here on answer only the calls from here on."""
        self._unanswered.clear()

    def call(
        self, given: FunctionCall, identity: CallIdentity, *, is_piece: bool = False
    ) -> FunctionCall:
        """A call as the model wrote it or, if that is not remembered, by the present tools.

        It `is_piece` if it goes on with a streamed call, and so has no result of its own.
        """
        bare = self._without_prefix(given.name)
        meant = given._replace(name=bare) if bare else given
        written = self._scope.guard.history.as_written(meant, identity)
        if written is None:
            written = self._scope.by_present_tools(meant)
            written = written._replace(name=self._wire_name(given.name)) if bare else written
        call = _PastCall(given, written)
        if call_id := identity.call_id:
            self._by_id[str(given.name), str(call_id)] = self._by_id["", str(call_id)] = call
        if not is_piece:
            self._unanswered[str(given.name)].append(call)
        return written

    def result(self, result: Json, call_id: object, field: str) -> Json:
        """A result under the name that the model wrote. `field` has what the tool gave."""
        name = result.get("name") if isinstance(result.get("name"), str) else None
        waiting = self._unanswered.get(name or "")
        in_order = waiting.popleft() if waiting else None
        call = self._by_id.get((name or "", str(call_id))) or in_order
        if name:
            meant = self._without_prefix(name) or name
            remembered = self._scope.guard.history.name_as_written(meant, call_id)
            written = call.written.name if call else remembered or self._wire_name(name)
            result = result if written == name else {**result, "name": written}
        given = call.given.name if call else name or self._named_in(result, field)
        if self._without_prefix(given):
            explain = self._explanation(str(given), call)
            result = replace(result, field, lambda value: _with_texts(value, explain))
        return result

    def _without_prefix(self, name: object) -> str | None:
        """The name behind `not_made_`, if this is a call that the guard has kept from running."""
        has_prefix = isinstance(name, str) and name.startswith(NOT_MADE)
        is_ours = has_prefix and not self._scope.declared_as(name)
        return str(name).removeprefix(NOT_MADE) if is_ours else None

    def _wire_name(self, name: str) -> Any:
        if not (bare := self._without_prefix(name)):
            return self._scope.wire_name(name)
        is_made_up = is_tool_name(bare) and not self._scope.declared_as(bare)
        return bare if is_made_up else self._scope.wire_name(bare)

    def _named_in(self, result: Json, field: str) -> str | None:
        """The prefixed name that an error mentions, for a result with neither a name nor a call.

        Unless it is marked as an error, it must be one short line about a known tool. A longer
        text, such as a log, is a tool's own output.
        """
        text = str(result.get(field))
        if not (found := _PREFIXED.search(text)):
            return None
        is_known = self._scope.declared_as(found[0].removeprefix(NOT_MADE))
        is_an_error = is_known and len(text) < _LONGEST_ERROR and "\n" not in text
        return found[0] if result.get("is_error") or is_an_error else None

    def _explanation(self, given: str, call: _PastCall | None) -> Callable[[str], str]:
        """What to make of a dispatcher's "no tool is named not_made_send".

        If the tool is not offered, that is true without the prefix. If a key was wrong, it would
        tell the model that a tool which it has is gone, so the real reason takes its place.
        """
        scope, name, reason = self._scope, self._wire_name(given), ""
        if tool := scope.callable_tools.by_wire_name.get(name):
            if call and isinstance(call.given.args, dict):
                reason = key_correction(tool, call.given.args, scope.matcher, keys_only=False)
            else:
                reason = _CHECK_THE_CALL.format(name)
        return lambda text: reason if reason and given in text else text.replace(given, name)


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(member, change) for key, member in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
