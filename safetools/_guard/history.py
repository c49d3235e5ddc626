"""Remembers how the model wrote each call, so that a history sends it back unchanged.

Gemini 3 signs its turns, and whether other keys would void a signature is not known.
"""

import json
import marshal
from collections.abc import Hashable
from typing import Any, NamedTuple

from safetools._base.lru import Lru

MODEL_ROLES = ("model", "assistant")  # the second is in histories that other APIs have written

_BYTES = 32_000_000
_encode = json.JSONEncoder(sort_keys=True, default=repr, check_circular=False).encode


class FunctionCall(NamedTuple):
    """A function call, or one piece of a streamed one, apart from any API's layout."""

    name: Any
    args: Any = None
    paths: tuple[Any, ...] = ()  # the JSON Paths of streamed arguments


class CallIdentity(NamedTuple):
    """What tells a call from an equal one in another conversation."""

    call_id: object = None
    signature: Hashable = None
    context: Hashable = None  # a hash of all that the user said before it
    turn: Hashable = None  # the signature of an earlier call of its turn, as only the first has one

    @property
    def own(self) -> list[Hashable]:
        """Its id and its thought signatures, which no call of another conversation has."""
        signed = ("signature", self.signature) if self.signature else ("turn", self.turn)
        identity = ("id", str(self.call_id or "")), signed
        return [mark for mark in identity if mark[1]]


class History:
    """The calls as the model wrote them.

    Each is looked up by its `CallIdentity`, together with the call as the application got it.
    """

    def __init__(self) -> None:
        self._calls: Lru[bytes] = Lru(_BYTES)
        self._is_in_use = False

    def record(
        self, given: FunctionCall, written: FunctionCall, identity: CallIdentity, *, is_usual: bool
    ) -> None:
        """Remember a call. It `is_usual` if the model wrote it in the names that it was offered."""
        if (key := _key(given)) is None:
            return
        self._is_in_use = True
        text = b"" if written == given else marshal.dumps(tuple(written))  # a copy, and its size
        for mark in identity.own:
            self._calls.put((key, mark), text, len(text))
        # Two conversations can share a context, and one model's typo must not reach the other.
        if is_usual:
            self._calls.put((key, identity.context), text, len(text))
        if identity.call_id and isinstance(written.name, str):
            name = marshal.dumps(written.name)
            self._calls.put((str(given.name), str(identity.call_id)), name, len(name))

    def as_written(self, given: FunctionCall, identity: CallIdentity) -> FunctionCall | None:
        if not self._is_in_use:  # as with a client that renames nothing
            return None
        key = _key(given)
        found = (self._calls.get((key, mark)) for mark in (*identity.own, identity.context))
        if (text := next((each for each in found if each is not None), None)) is None:
            return None
        return FunctionCall(*marshal.loads(text)) if text else given

    def name_as_written(self, name: str, call_id: object) -> str | None:
        """The name in the call that a result answers, if that is not in the same request."""
        written = self._calls.get((name, str(call_id))) if call_id else None
        return str(marshal.loads(written)) if written else None


def _key(call: FunctionCall) -> int | None:
    try:
        return hash(_encode((call.name, call.args or None, call.paths)))
    except (TypeError, RecursionError):  # no model wrote this
        return None
