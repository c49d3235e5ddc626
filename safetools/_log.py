"""Logging as a guest in someone else's process."""

import logging
from collections.abc import Hashable
from typing import Any

from safetools._lru import Lru

_logged: Lru[bool] = Lru(4_000_000)


def logger() -> Any:
    """The application's structlog if it has one, and otherwise the `safetools` standard logger."""
    import structlog  # slow to import, and the lint never logs

    if structlog.is_configured():
        return structlog.get_logger("safetools")
    return structlog.wrap_logger(
        logging.getLogger("safetools"),
        wrapper_class=structlog.stdlib.BoundLogger,
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.processors.KeyValueRenderer(key_order=["event"]),
        ],
    )


def first_time(*identity: Hashable) -> bool:
    """Whether this is news. Only a hash is kept, and only for the most recent events."""
    key = hash(identity)
    if _logged.get(key):
        return False
    _logged.put(key, True)
    return True
