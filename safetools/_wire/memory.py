"""The plans behind server-side ids: caches, batches, interactions and resumed Live connections."""

from collections.abc import Sequence

from safetools._lru import Lru
from safetools._wire.plans import NO_PLANS, UNSEEN, Plans

_ID_BYTES = 32_000_000
_PLAN_BYTES = 64_000_000


class Memory:
    """Many ids share one set of tools, so the two are bounded apart.

    What has been dropped is recalled as `UNSEEN`, like what another process has sent.
    """

    def __init__(self) -> None:
        self._ids: Lru[tuple[int, ...]] = Lru(_ID_BYTES)
        self._plans: Lru[Plans] = Lru(_PLAN_BYTES)
        # For streams that are resumed inside a call: its tool, and the text that was held back.
        self.streamed_calls: Lru[str] = Lru(_ID_BYTES // 8)
        self.held_text: Lru[str] = Lru(_ID_BYTES // 8)

    def remember(self, kind: str, name: object, *sets: Plans) -> None:
        if not isinstance(name, str) or not name:
            return
        for plans in set(sets):
            self._plans.put(plans.serial_number, plans, plans.size)
        numbers = tuple(plans.serial_number for plans in sets)
        self._ids.put(_key(kind, name), numbers, len(name) + 8 * len(numbers))

    def recall(self, kind: str, name: object) -> Plans:
        """The plans under one id. With no id, there are none."""
        if name is None or name == "":
            return NO_PLANS
        return next(iter(self.recall_all(kind, name)), UNSEEN)

    def recall_all(self, kind: str, name: object) -> Sequence[Plans]:
        numbers = self._ids.get(_key(kind, str(name))) or ()
        return [self._plans.get(number) or UNSEEN for number in numbers]


def token_key(token: object) -> int:
    """The SDK sends a continuation token back in the other alphabet of base 64."""
    return hash(str(token).rstrip("=").replace("+", "-").replace("/", "_"))


def _key(kind: str, name: str) -> tuple[str, str]:
    # Vertex names a cache by project number in answers, and by project id in requests.
    return kind, name.rpartition("/")[2] if kind == "cache" else name
