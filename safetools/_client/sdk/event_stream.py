"""Server-sent events as bytes, in which the HTTP client carries a streamed interaction."""

import json
import re
from collections.abc import Iterator

from safetools._base.fields import Json
from safetools._guard.exchange import Exchange
from safetools._guard.flow import Flow, Received

_BLANK_LINE = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class _Event(dict[str, object]):
    """An event, with the bytes that it came in."""

    block = b""


def as_bytes(event: Json) -> bytes:
    """An event that has not changed goes on byte for byte."""
    if isinstance(event, _Event):
        return event.block
    return f"event: {event.get('event_type')}\ndata: {json.dumps(event)}\n\n".encode()


class EventReader:
    """Splits bytes into events, up to the `[DONE]` after which the SDK reads no further."""

    def __init__(self) -> None:
        self.done = b""  # the block with that mark, once it has come
        self._buffer = bytearray()
        self._kept: list[Json | bytes] = []

    def feed(self, piece: bytes) -> Iterator[Json | bytes]:
        """The events that `piece` completes. A block with no JSON object stays bytes."""
        for block in self._split(piece):
            lines = block.removeprefix(_BYTE_ORDER_MARK).splitlines()
            text = b"\n".join(line[5:] for line in lines if line.startswith(b"data:"))
            if self.done or text.strip() == b"[DONE]":
                self.done += block
                continue
            try:
                event = _Event(json.loads(text))
            except (ValueError, TypeError):
                yield block
            else:
                event.block = block
                yield event

    def rest(self) -> Iterator[Json | bytes]:
        """The last event, if no blank line has ended it."""
        return self.feed(b"\n\n") if self._buffer.strip() else iter(())

    def keep(self, piece: bytes) -> bool:
        """Read on for `events`, and say whether the stream is done."""
        self._kept += self.feed(piece)
        return bool(self.done)

    def events(self) -> list[Json]:
        return [each for each in (*self._kept, *self.rest()) if isinstance(each, dict)]

    def _split(self, piece: bytes) -> list[bytes]:
        searched = max(len(self._buffer) - 3, 0)
        self._buffer += piece
        blocks, start = [], 0
        for blank in _BLANK_LINE.finditer(bytes(self._buffer[searched:])):
            blocks.append(bytes(self._buffer[start : searched + blank.end()]))
            start = searched + blank.end()
        del self._buffer[:start]
        return blocks


class EventStream(Exchange):
    """`inner`, for chunks that are bytes."""

    def __init__(self, inner: Exchange) -> None:
        super().__init__(inner.guard, inner.body)
        self._inner, self._reader = inner, EventReader()

    def restore_chunk(self, chunk: bytes) -> Iterator[bytes]:
        yield from self._restored_events(self._reader.feed(chunk))
        self.has_read_all = bool(self._reader.done)

    def _restored_events(self, events: Iterator[Json | bytes]) -> Iterator[bytes]:
        for event in events:
            if isinstance(event, bytes):
                yield event
            else:
                yield from map(as_bytes, self._inner.restore_chunk(event))

    def end_of_stream(self) -> Flow[Received]:
        last = list(self._restored_events(self._reader.rest()))
        rest = yield from self._inner.end_of_stream()
        blocks = [*last, *map(as_bytes, rest.chunks), self._reader.done]
        return rest._replace(chunks=list(filter(None, blocks)))

    def before_error(self) -> Iterator[bytes]:
        return map(as_bytes, self._inner.before_error())

    def close(self) -> None:
        self._inner.close()
