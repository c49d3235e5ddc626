"""Log events, sent to the application's own logging. Nothing here configures it."""

import contextlib
import logging
import sys
from collections.abc import Hashable
from typing import Any, Literal

from safetools._base.findings import Finding
from safetools._base.lru import Lru
from safetools._base.names import printable

_logged: Lru[bool] = Lru(4_000_000)


def log(level: Literal["info", "warning"], event: str, **fields: object) -> None:
    """Log to the application's structlog if it has one, or else to the logger `safetools`.

    A fault in the application's logging is dropped, since no event is worth a request.
    """
    with contextlib.suppress(Exception):
        fields = _as_text(fields)
        structlog = sys.modules.get("structlog")  # what was never imported is not configured
        if structlog and structlog.is_configured():
            getattr(structlog.get_logger("safetools"), level)(event, **fields)
        else:
            _log_a_record(logging.getLevelName(level.upper()), {"event": event, **fields})


def _log_a_record(level: int, fields: dict[str, object]) -> None:
    logger = logging.getLogger("safetools")
    if logger.isEnabledFor(level):
        text = " ".join(f"{name}={value!r}" for name, value in fields.items())
        file, line, function, _ = logger.findCaller(stacklevel=3)
        record = logger.makeRecord(logger.name, level, file, line, text, (), None, function)
        # `extra=` would raise for a name that the application's record factory has set.
        record.__dict__ = {**fields, **vars(record)}
        logger.handle(record)


def _as_text(value: Any) -> Any:
    """A field with its names escaped, so that none can act on a terminal."""
    if isinstance(value, dict):
        return {_as_text(key): _as_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return printable(value) if isinstance(value, str) else value


def first_time(*identity: Hashable) -> bool:
    """Whether this event has not yet been logged in this process, as far as it remembers."""
    return _logged.add(hash(identity), True)


def log_finding(finding: Finding) -> None:
    """Log a finding that is not raised, once."""
    if first_time("finding", finding.rule, finding.tool or finding.file, finding.pointer):
        keys = ("rule", "severity", "tool", "path", "file", "line")
        about = {key: getattr(finding, key) for key in keys}
        log("warning", "safetools.finding", **about, help=finding.hint)
