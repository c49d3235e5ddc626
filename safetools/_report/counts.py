"""Reads records a line at a time, into counts that do not grow with the turns."""

import heapq
import json
import math
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from safetools._base.record import RECORD_VERSION
from safetools._guard.turns.outcomes import KINDS
from safetools._report.exports import as_written

LATEST = 100  # turns that are kept by their time
_MOST_BLOCKS = 256
_MOST_TOOLS = 10_000  # a model can make up any number of names
_MOST_OPEN = 1000  # requests of one kind whose retry is yet to be read
_HEALTHY = [kind.name for kind in KINDS if kind.is_healthy]
_MAY_END_IN_PROSE = {kind.name for kind in KINDS if kind.can_be_retried and not kind.tried_to_call}
# Each type of line, with fields that tell it from another program's line of that type.
_TYPES = {
    "turn": {"is_lost"},
    "finding": {"alias_cures"},
    "refusal": {"error", "tool"},
    "refused": {"error", "names"},
    "mend": {"has_functions"},
    "rejection": {"has_functions"},
    "failed_retry": {"status", "names"},
}
_START = '{"version": 1, "type": "'
_OWN_LINE = re.compile(rf'\{{"version": ?\d+, ?"type": ?"(?:{"|".join(_TYPES)})"')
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
    is_taken: bool  # a retry whose answer the caller got
    makes_up: bool  # for its request's loss. Prose does not make up for a lost call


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
    """What became of the requests that Gemini refused, for one model and label."""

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
        self.counts_refusals = False  # before 0.5.0, a record only named them
        self._since = since
        self._open: defaultdict[object, deque[str]] = defaultdict(lambda: deque(maxlen=_MOST_OPEN))

    def read(self, name: str, lines: Iterable[str]) -> None:
        """Count a record, which may be mixed with the other lines of a log."""
        is_record, others_before = False, self.other_lines
        try:
            for number, line in as_written(lines):
                try:
                    is_record |= self._add_line(line)
                except UnreadableRecord as error:
                    raise UnreadableRecord(f"{name}:{number}: {error}") from None
        except json.JSONDecodeError as error:
            cause = f"this JSON array is cut off or damaged ({error.msg}); export it again"
            raise UnreadableRecord(f"{name}:{error.lineno}: {cause}") from None
        if self.other_lines > others_before and not is_record:
            raise UnreadableRecord(f"{name} has no line of a record; `--record` writes one")

    def _add_line(self, line: str) -> bool:
        """Count one line of a log, and say whether it held a whole line of a record."""
        if (fields := _whole_json(line, 0)) is None:
            return self._add_after_prefix(line)
        for inner in () if "version" in fields else fields.values():  # as in Docker's JSON log
            if isinstance(inner, str) and _OWN_LINE.search(inner):
                return self._add_line(inner)
        return self._add(fields)

    def _add_after_prefix(self, line: str) -> bool:
        """Count a record's line that follows a log's prefix, or a line that was torn off."""
        starts = [found.start() for found in _OWN_LINE.finditer(line)]
        fields = _whole_json(line, starts[-1]) if starts else None
        prefix = (line if fields is None else line[: starts.pop()]).strip()
        is_torn_early = 2 < len(prefix) < 32 and _START.startswith(prefix[: len(_START)])
        if starts or is_torn_early:
            self.torn_lines += 1
        elif prefix and fields is None:
            self.other_lines += 1
        return fields is not None and self._add(fields)

    def _add(self, fields: dict[str, Any]) -> bool:
        """Count a JSON object, as a line of a record, a damaged one, or another program's."""
        kind, version = str(fields.get("type")), fields.get("version")
        is_ours = kind in _TYPES and (fields.keys() >= _TYPES[kind] or len(fields) == 2)
        if not is_ours or type(version) not in (int, float):
            # Any other unknown type may be one of a later release.
            is_turn = unicodedata.normalize("NFKC", kind).strip(" .").lower() == "turn"
            is_damaged_turn = is_turn and fields.keys() >= {"version", "is_lost"}
            self.torn_lines += is_damaged_turn
            self.other_lines += not is_damaged_turn
            return False
        if version != RECORD_VERSION:
            raise UnreadableRecord(
                f'this line has format version "{version}", and this safetools reads version '
                f"{RECORD_VERSION}; upgrade safetools"
            )
        try:
            if kind == "turn":
                self._add_turn(fields)
            elif kind == "finding":
                *texts, cures = (fields[key] for key in RecordedFinding._fields)
                self.findings[RecordedFinding._make([*map(str, texts), bool(cures)])] = None
            elif kind == "refusal":
                self.refusals[str(fields["error"]), str(fields["tool"])] = None
            elif kind == "refused":  # an answer that cannot be translated has had its turn
                self._add_failure(fields, "refused", fields["error"] != "TranslationError")
                self.counts_refusals = True
            elif kind in ("mend", "rejection"):
                self._add_rejection(fields)
        except (ValueError, TypeError, KeyError, OverflowError):
            self.torn_lines += 1
            return False
        return True

    def _add_failure(self, line: dict[str, Any], outcome: str, is_first: bool) -> None:
        turn = {"outcome": outcome, "is_lost": True, "attempt": 2 - is_first, "retried": False}
        self._add_turn({**line, **turn, "tools": [], "first": outcome})

    def _add_rejection(self, line: dict[str, Any]) -> None:
        """A 400 that stands is a lost request too, among those that offer functions."""
        stands, faults = line["type"] == "rejection", [*map(str, line["faults"])]
        if not (stands or line.get("was_refused")):  # 0.5.0 also mended what was never refused
            return
        if stands and line["has_functions"]:
            self._add_failure(line, "rejected", is_first=True)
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
        request = str(turn["model"]), str(label), str(turn["names"]), str(turn["api"])
        first = outcome if is_first and not retried else self._first_outcome(request, turn)
        is_taken = not is_first and outcome in _HEALTHY and turn.get("is_taken", True)
        makes_up = is_taken and (outcome == "called" or first in _MAY_END_IN_PROSE)
        key: Any = (*request, outcome, is_lost, is_first, retried, is_taken, makes_up)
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

    def _first_outcome(self, request: object, turn: dict[str, Any]) -> str:
        """The outcome of the first attempt of a turn's request.

        Before 0.5.0 a retry's line did not say, so there it follows the latest that was retried.
        """
        attempt, first = turn["attempt"], turn["outcome"]
        if attempt > 1:
            waiting = self._open[request, attempt - 1]
            first = turn.get("first", waiting.pop() if waiting else "")
        if turn["retried"]:
            self._open[request, attempt].append(first)
        return str(first)


def _whole_json(line: str, start: int) -> dict[str, Any] | None:
    """The object that a line holds from `start` to its end, if it holds one."""
    try:
        fields, end = _decode(line, start)
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) and not line[end:].strip() else None
