"""The record: a JSON Lines file of turns, findings and refusals, which many processes share.

Each line is one `write` to a file that is open for appending, so lines never interleave.
"""

import contextlib
import functools
import json
import os
import select
from typing import Any

from safetools._base.findings import Finding
from safetools._base.locks import fork_safe_lock
from safetools._base.log import log
from safetools._base.turn import Turn

RECORD_VERSION = 1

_MOST_DISTINCT = 20_000
_LONGEST_LINE = 4096  # a pipe keeps a write whole up to this size
_MILLISECONDS_FOR_A_READER = 1000
# A pipe that nobody reads must not hold up a request.
_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
_lock = fork_safe_lock()


class Recorder:
    """Appends to the file that is at `path` at that moment. A failure is logged, once."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = -1
        self._opened: os.stat_result | None = None
        self._size = 0
        self._distinct: dict[bytes, None] = {}  # written again into each new file
        self._is_mid_line = self._has_failed = False

    def check(self) -> None:
        """Raise `OSError` if the file has never been opened, and cannot be."""
        with _lock:
            try:
                if self._opened is None:
                    self._open()
            except OSError:
                raise
            except Exception:  # from a detector of blocking calls, which the first line will log
                return

    def turn(self, turn: Turn, **of_a_retry: object) -> None:
        self._append("turn", vars(turn) | of_a_retry)

    def request(self, kind: str, fields: dict[str, Any]) -> None:
        """A request that was mended, or that failed with no turn to say so."""
        self._append(kind, fields)

    def finding(self, finding: Finding, *, alias_cures: bool) -> None:
        about = {key: getattr(finding, key) for key in ("rule", "severity", "tool", "name", "path")}
        self._append("finding", {**about, "alias_cures": alias_cures}, once=True)

    def refusal(self, error: str, tool: str) -> None:
        self._append("refusal", {"error": error, "tool": tool}, once=True)

    def _append(self, kind: str, fields: dict[str, Any], *, once: bool = False) -> None:
        causes, line = [], b""
        with _lock:
            try:
                line = _line(kind, fields)
                if once and (line in self._distinct or len(self._distinct) >= _MOST_DISTINCT):
                    return
                if self._follow_path():
                    causes.append("the file was deleted, so a new one is begun")
                self._write(line)
            except Exception as error:  # a detector of blocking calls raises no `OSError`
                causes.append(cause_of(error))
            if once and line:
                self._distinct[line] = None
            is_first = bool(causes) and not self._has_failed
            self._has_failed |= is_first
        if is_first:
            log("warning", "safetools.record_failed", path=self.path, cause=causes[-1])

    def _follow_path(self) -> bool:
        """Begin again if the file was moved, emptied or deleted. Says whether it was deleted."""
        held, current = self._held(), _stat(self.path)
        if held and current and os.path.samestat(held, current) and held.st_size >= self._size:
            self._size = held.st_size
            return False
        self._open()
        for line in self._distinct:
            self._write(line)
        return bool(held and not held.st_nlink and not current)

    def _held(self) -> os.stat_result | None:
        """The open file, unless a daemon has closed it, and its number may be another's."""
        if self._opened and (held := _stat(self._descriptor)):
            return held if os.path.samestat(held, self._opened) else None
        return None

    def _open(self) -> None:
        descriptor = os.open(self.path, _FLAGS, 0o666)
        if descriptor != self._descriptor:
            self._close()
        self._descriptor, self._opened = descriptor, os.fstat(descriptor)
        self._size, self._is_mid_line = 0, False

    def _write(self, line: bytes) -> None:
        line = b"\n" + line if self._is_mid_line else line
        self._is_mid_line = os.write(self._descriptor, line) < len(line)
        if self._is_mid_line:
            raise OSError(0, "there was room for only part of a line")

    def _close(self) -> None:
        if self._held():
            os.close(self._descriptor)

    def __del__(self) -> None:
        with contextlib.suppress(Exception):
            self._close()


class _StandardOutput(Recorder):
    """Writes to the process's standard output, which its own code and other processes use too."""

    _is_stalled = False

    def check(self) -> None:
        pass

    def _follow_path(self) -> bool:
        return False

    def _write(self, line: bytes) -> None:
        # Asking first spares a request both SIGPIPE and an endless wait for a reader.
        if hasattr(select, "poll"):
            (output := select.poll()).register(1, select.POLLOUT)
            events = output.poll(0 if self._is_stalled else _MILLISECONDS_FOR_A_READER)
            self._is_stalled = events != [(1, select.POLLOUT)]
        if self._is_stalled:
            raise OSError(0, "standard output is closed, or nobody reads it")
        os.write(1, line)


_standard_output = _StandardOutput("-")


def recorder(path: str | os.PathLike[str]) -> Recorder:
    """The process's recorder for a file, which stays the same file if the directory changes."""
    if path == "-":
        return _standard_output
    name = os.fsdecode(path)
    with contextlib.suppress(Exception):  # a detector of blocking calls raises here too
        name = os.path.abspath(name)  # noqa: PTH100
    return _recorder(name)


_recorder = functools.lru_cache(maxsize=32)(Recorder)


def cause_of(error: Exception) -> str:
    """Why something could not be written, for the log. An error's own text may hold user data."""
    return getattr(error, "strerror", None) or type(error).__name__


def _stat(file: str | int) -> os.stat_result | None:
    try:
        return os.stat(file)  # noqa: PTH116
    except OSError:
        return None


def _line(kind: str, fields: dict[str, Any]) -> bytes:
    line = json.dumps({"version": RECORD_VERSION, "type": kind, **fields}).encode() + b"\n"
    if len(line) <= _LONGEST_LINE:
        return line
    longest = max(fields, key=lambda key: len(json.dumps(fields[key])))
    return _line(kind, {**fields, longest: fields[longest][: len(fields[longest]) // 2]})
