"""Reads records a line at a time, into counts that do not grow with the turns."""

import heapq
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from safetools._base.record import RECORD_VERSION

LATEST = 100  # turns that are kept by their time
_MOST_BLOCKS = 256
_MOST_TOOLS = 10_000  # a model can make up any number of names
_TYPES = ("turn", "finding", "refusal", "mend", "rejection")
_START = '{"version": 1, "type": "'
_OWN_LINE = re.compile(r'\{"version": ?\d+, ?"type": ?"(?:turn|finding|refusal|mend|rejection)"')
_decode = json.JSONDecoder().raw_decode


class UnreadableRecord(ValueError):
    """A file that is no record, or one of a later format."""


class TurnClass(NamedTuple):
    """What turns must have in common to be counted together."""

    model: str
    label: str
    names: str
    api: str
    outcome: str
    is_lost: bool
    is_first: bool
    retried: bool


class Timeline:
    """How many turns fell into each block of time. The blocks widen, so that they stay few."""

    def __init__(self) -> None:
        self.blocks: dict[int, int] = {}
        self.width = 2.0**-20  # in seconds
        self.first = math.inf
        self.latest = [-math.inf] * LATEST  # a heap of times
        self.tokens = 0  # of the attempts that were given up

    @property
    def count(self) -> int:
        return sum(self.blocks.values())

    def add(self, time: float) -> None:
        block = math.floor(time / self.width)
        if block in self.blocks:
            self.blocks[block] += 1
        else:
            self.blocks[block] = 1
            while len(self.blocks) > _MOST_BLOCKS:
                self.blocks, self.width = dict(self.at_width(2 * self.width)), 2 * self.width
        if time < self.first:
            self.first = time
        heapq.heappushpop(self.latest, time)

    def at_width(self, width: float) -> Counter[int]:
        """The counts in blocks that are wider by a power of two."""
        merged = Counter[int]()
        for block, count in self.blocks.items():
            merged[block // int(width / self.width)] += count
        return merged


class RecordedFinding(NamedTuple):
    """What a record keeps of a finding."""

    rule: str
    severity: str
    tool: str
    name: str
    path: str
    alias_cures: bool


class Rejections:
    """What became of the requests that Gemini refused, or would have, for one model and label."""

    def __init__(self) -> None:
        self.saved = self.stood = self.mendable = 0
        self.faults: Counter[str] = Counter()


class Counts:
    """All that a report needs from any number of records. Turns before `since` are left out."""

    def __init__(self, since: float = -math.inf) -> None:
        self.turns: dict[TurnClass, Timeline] = {}
        self.rejections: defaultdict[tuple[str, str], Rejections] = defaultdict(Rejections)
        self.tool_losses: Counter[str] = Counter()
        self.findings: dict[RecordedFinding, None] = {}
        self.refusals: dict[tuple[str, str], None] = {}  # the error's class, and the tool
        self.torn_lines = self.other_lines = 0
        self.cut_off_files: list[str] = []
        self._since = since

    def read(self, name: str, lines: Iterable[str]) -> None:
        """Count a record, which may be mixed with the other lines of a log."""
        is_record, others_before = False, self.other_lines
        for number, line in enumerate(lines, 1):
            try:
                is_record |= self._add(line, 0) or self._add_irregular(line)
            except UnreadableRecord as error:
                raise UnreadableRecord(f"{name}:{number}: {error}") from None
        if self.other_lines > others_before and not is_record:
            raise UnreadableRecord(f"{name} has no line of a record; `--record` writes one")

    def _add_irregular(self, line: str) -> bool:
        """Count what follows a log's prefix or a torn line, or note what the line is instead."""
        starts = [found.start() for found in _OWN_LINE.finditer(line)]
        is_whole = bool(starts) and starts[-1] > 0 and self._add(line, starts[-1])
        head = (line[: starts[-1]] if is_whole else line).strip()
        if len(starts) > is_whole or (
            len(head) > 2 and _START.startswith(head[: len(_START)]) and len(head) < 32
        ):
            self.torn_lines += 1
        elif head and not is_whole:
            self.other_lines += 1
        return is_whole

    def _add(self, line: str, start: int) -> bool:
        """Count the JSON at `start`, if it is a whole line of a record."""
        try:
            fields, end = _decode(line, start)
            kind, version = fields["type"], fields["version"]
            if kind not in _TYPES or type(version) not in (int, float) or line[end:].strip():
                return False
            if version == RECORD_VERSION:
                if kind == "turn":
                    self._add_turn(fields)
                elif kind in ("mend", "rejection"):
                    self._add_rejection(fields)
                elif kind == "finding":
                    *texts, cures = (fields[key] for key in RecordedFinding._fields)
                    self.findings[RecordedFinding._make([*map(str, texts), bool(cures)])] = None
                else:
                    self.refusals[str(fields["error"]), str(fields["tool"])] = None
                return True
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return False
        raise UnreadableRecord(
            f'this line has format version "{version}", and this safetools reads version '
            f"{RECORD_VERSION}; upgrade safetools"
        )

    def _add_rejection(self, line: dict[str, Any]) -> None:
        """A 400 that stands is a lost request too, among those that offer functions."""
        stands, faults = line["type"] == "rejection", [*map(str, line["faults"])]
        if stands and line["has_functions"]:
            turn = {"outcome": "rejected", "is_lost": True, "attempt": 1, "retried": False}
            self._add_turn({**line, **turn, "tools": []})
        if math.floor(line["time"]) + 1 > self._since:
            counted = self.rejections[str(line["model"]), str(line["label"])]
            counted.faults.update(faults)
            counted.saved += not stands
            counted.stood += stands
            counted.mendable += bool(line.get("can_be_mended"))

    def _add_turn(self, turn: dict[str, Any]) -> None:
        # Everything is read first, so that a line with a wrong field counts for nothing.
        time, is_lost, retried = turn["time"], turn["is_lost"], turn["retried"]
        label, is_first, outcome = turn.get("label", ""), turn["attempt"] <= 1, turn["outcome"]
        key: Any = (
            turn["model"],
            label,
            turn["names"],
            turn["api"],
            outcome,
            is_lost,
            is_first,
            retried,
        )
        tools = [*map(str, turn["tools"])] if is_lost else None
        if math.floor(time) + 1 <= self._since:
            return
        if (timeline := self.turns.get(key)) is None:
            key = TurnClass._make([*map(str, key[:5]), *map(bool, key[5:])])
            timeline = self.turns.setdefault(key, Timeline())
        timeline.add(time)
        tokens = turn.get("tokens")
        if retried and isinstance(tokens, int | float) and math.isfinite(tokens):
            timeline.tokens += int(tokens)
        if tools:
            self.tool_losses.update(tools)
            if len(self.tool_losses) > 2 * _MOST_TOOLS:
                self.tool_losses = Counter(dict(self.tool_losses.most_common(_MOST_TOOLS)))
