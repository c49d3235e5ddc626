"""`Memory`: what a guard keeps from one request for a later one."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from safetools._base.lru import Lru
from safetools._guard.known import NO_TOOLS, UNSEEN, KnownTools

V = TypeVar("V")

_ID_BYTES = 32_000_000
_TOOL_BYTES = 64_000_000


class Cache(Generic[V]):
    """The name of a cache, which the module that uses it declares. Each `Memory` has its own."""

    def __init__(self, capacity: int = 8_000_000) -> None:
        self.capacity = capacity


class Memory:
    """The tools behind each cache, batch, interaction and Live handle, and each `Cache`.

    Many ids share one set of tools, so the two are bounded apart. What has been dropped is
    recalled as `UNSEEN`, like what another process has sent.
    """

    def __init__(self) -> None:
        self._ids: Lru[tuple[int, ...]] = Lru(_ID_BYTES)
        self._tools: Lru[KnownTools] = Lru(_TOOL_BYTES)
        self._caches: dict[object, Lru[Any]] = {}

    def __getitem__(self, cache: Cache[V]) -> Lru[V]:
        return self._caches.get(cache) or self._caches.setdefault(cache, Lru(cache.capacity))

    def remember(self, kind: str, name: object, *sets: KnownTools) -> None:
        if not isinstance(name, str) or not name:
            return
        for known in set(sets):
            self._tools.put(known.serial_number, known, known.size)
        numbers = tuple(known.serial_number for known in sets)
        self._ids.put(_key(kind, name), numbers, len(name) + 8 * len(numbers))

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
