"""`Memory`: what a guard keeps from one request for a later one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from safetools._base.fields import Json
from safetools._base.lru import Lru, fingerprint
from safetools._guard.known import NO_TOOLS, UNSEEN, KnownTools

if TYPE_CHECKING:
    from safetools._guard.generate.batches import Asked
    from safetools._guard.interactions.events import OpenCall
    from safetools._guard.turns.attempt import Attempt
    from safetools._guard.turns.transcript import Reply

_ID_BYTES = 32_000_000
_TOOL_BYTES = 64_000_000
_TURN_BYTES = 8_000_000


class StoredCalls(NamedTuple):
    """The calls of an interaction that the server holds, as steps."""

    steps: list[Json]
    errors: list[Json]  # the results of its wrong calls, which the application never got
    answered_id: object  # the interaction whose calls its input answered


class Memory:
    """The tools behind each cache, batch, interaction and Live handle, and open streams' state.

    Many ids share one set of tools, so the two are bounded apart. What has been dropped is
    recalled as `UNSEEN`, like what another process has sent.
    """

    def __init__(self) -> None:
        self._ids: Lru[tuple[int, ...]] = Lru(_ID_BYTES)
        self._tools: Lru[KnownTools] = Lru(_TOOL_BYTES)
        # By the model: the sets of faults that it has refused, each with its words.
        self.refusals: Lru[dict[frozenset[str], str]] = Lru(_TURN_BYTES)
        self.refused_signatures: Lru[bool] = Lru(_TURN_BYTES)  # by the model and a hash
        # By a batch's name: each request with the hash of its metadata, and whether it is counted.
        self.batch_requests: Lru[list[tuple[int | None, Asked]]] = Lru(_ID_BYTES)
        self.counted_batches: Lru[bool] = Lru(_TURN_BYTES)
        # By an interaction's id.
        self.attempts_to_fetch: Lru[Attempt] = Lru(_TURN_BYTES)
        self._stored_calls: Lru[StoredCalls] = Lru(_TURN_BYTES)
        # By the place where a turn goes on: a continuation token, or an event's id.
        self.replies_so_far: Lru[Reply] = Lru(_TURN_BYTES)
        self.latest_call: Lru[tuple[str | None, bool]] = Lru(_TURN_BYTES)  # and whether it is open
        self.open_steps: Lru[list[tuple[str, OpenCall, int]]] = Lru(_TURN_BYTES)

    def remember(self, kind: str, name: object, *sets: KnownTools) -> None:
        if not isinstance(name, str) or not name:
            return
        for known in set(sets):
            self._tools.put(known.serial_number, known, known.size)
        numbers = tuple(known.serial_number for known in sets)
        self._ids.put(_key(kind, name), numbers, len(name) + 8 * len(numbers))

    def store_calls(self, interaction_id: str, calls: StoredCalls) -> None:
        self._stored_calls.put(interaction_id, calls, len(fingerprint(calls) or b""))

    def stored_calls(self, interaction_id: object) -> StoredCalls | None:
        return self._stored_calls.get(str(interaction_id)) if interaction_id else None

    def recall(self, kind: str, name: object) -> KnownTools:
        """The tools under one id. With no id, there are none."""
        if name is None or name == "":
            return NO_TOOLS
        return next(iter(self.recall_all(kind, name)), UNSEEN)

    def recall_all(self, kind: str, name: object) -> Sequence[KnownTools]:
        numbers = self._ids.get(_key(kind, str(name))) or ()
        return [self._tools.get(number) or UNSEEN for number in numbers]


def token_key(token: object) -> int:
    """A continuation token as a key. The SDK sends it back in the other alphabet of base 64."""
    return hash(str(token).rstrip("=").replace("+", "-").replace("/", "_"))


def _key(kind: str, name: str) -> tuple[str, str]:
    # Vertex names a cache by project number in answers, and by project id in requests.
    return kind, name.rpartition("/")[2] if kind == "cache" else name
