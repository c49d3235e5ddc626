"""A script that runs an MCP server for the lint, passes its messages on, and cleans up after it.

The `mcp` package alone would keep a line of any length, and leave running what a server has
started. This also ends the server if the lint is killed, since that closes standard input.
Its one line on standard error says how the server ended.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import IO

_MOST_BYTES, _MOST_LINES = 50_000_000, 10_000
_GRACE_SECONDS = 1
_LAST_WORDS = 500


def supervise(command: list[str]) -> str:
    pipe = subprocess.PIPE
    try:
        server = subprocess.Popen(command, 0, None, pipe, pipe, pipe, start_new_session=True)
    except OSError as error:
        return f"it cannot be started: {error.strerror}"
    assert server.stdin and server.stdout and server.stderr
    requests, is_over = server.stdin, threading.Event()
    last_words: deque[int] = deque(maxlen=_LAST_WORDS)
    sent = {"bytes": 0, "lines": 0}

    def is_flood() -> bool:
        return sent["bytes"] > _MOST_BYTES or sent["lines"] > _MOST_LINES

    def pass_on(chunk: bytes) -> None:
        sent["bytes"] += len(chunk)
        sent["lines"] += chunk.count(b"\n")
        if is_flood():
            raise OSError
        _write(1, chunk)

    signal.signal(signal.SIGTERM, lambda *_: is_over.set())
    _pump(sys.stdin.buffer, lambda chunk: _write(requests.fileno(), chunk), is_over.set)
    _pump(server.stdout, pass_on, is_over.set)
    listener = _pump(server.stderr, lambda chunk: last_words.extend(chunk[-_LAST_WORDS:]))
    while not is_over.wait(0.2) and server.poll() is None:
        pass
    requests.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        server.wait(_GRACE_SECONDS)
    status = server.returncode
    with contextlib.suppress(OSError):
        os.killpg(server.pid, signal.SIGKILL) if os.name == "posix" else server.kill()
    server.wait()
    listener.join(0.2)
    words = " ".join(bytes(last_words).decode(errors="replace").split())
    causes = {
        f"it wrote over {_MOST_LINES:,} lines or {_MOST_BYTES // 10**6} MB": is_flood(),
        f"it ended with status {status}": status,
        f"its last words: {words}": words,
    }
    return "; ".join(cause for cause, holds in causes.items() if holds)


def _pump(
    source: IO[bytes], take: Callable[[bytes], object], at_end: Callable[[], None] = lambda: None
) -> threading.Thread:
    def run() -> None:
        with contextlib.suppress(OSError, ValueError):
            while chunk := os.read(source.fileno(), 65_536):
                take(chunk)
        at_end()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def _write(descriptor: int, chunk: bytes) -> None:
    while chunk:
        chunk = chunk[os.write(descriptor, chunk) :]


if __name__ == "__main__":
    print(supervise(sys.argv[1:]), file=sys.stderr)
