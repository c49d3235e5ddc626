"""`Guard`: the settings and the caches that all of one client's requests share."""

import contextlib
import json
import time
import traceback
import zlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from safetools._base.errors import (
    MalformedCallError,
    SchemaError,
    SchemaNameError,
    TranslationError,
    UnsupportedSDKError,
)
from safetools._base.fields import Json
from safetools._base.findings import Finding
from safetools._base.log import first_time, log, log_finding
from safetools._base.lru import Lru
from safetools._base.policy import RENAMING_OPTIONS, Policy, as_options, can_rename
from safetools._base.record import Recorder
from safetools._base.turn import LOSSES, Api, NameSafety, Turn
from safetools._guard.checker import Checker, Mode
from safetools._guard.history import History
from safetools._guard.known import NO_TOOLS, KnownTools
from safetools._guard.memory import Memory

OnMalformed = Literal["log", "raise"] | Callable[[MalformedCallError], object]
OnTurn = Callable[[Turn], object]

_DEFAULT_RETRIES = 2
_MOST_NAMED = 20


@dataclass(eq=False)
class Guard:
    """The state behind one `GuardedClient`, or behind `install`.

    `registered` gives the toolbox's tools as they are at that moment.
    """

    policy: Policy
    registered: Callable[[], KnownTools] = lambda: NO_TOOLS
    on_malformed: OnMalformed | None = None  # then a loss is logged, and a wrong call cannot run
    retry_malformed: int | None = None
    act_on: Collection[str] = LOSSES
    on_turn: OnTurn | None = None
    mode: Mode = "guard"
    recorders: Sequence[Recorder] = ()
    label: str | None = None
    incidents: str | None = None  # a folder to keep the first few in

    def __post_init__(self) -> None:
        self.observes = self.mode == "observe"
        if self.observes and (changes := self._changes_to_traffic()):
            raise ValueError(
                f"observing changes no request and no answer, so it cannot go with "
                f"{' or '.join(changes)}"
            )
        self.retries = self.retry_malformed or 0
        if self.mode != "guard":
            self.on_malformed = self.on_malformed or "log"
        elif self.retry_malformed is None:
            self.retries = _DEFAULT_RETRIES
        self.label = self.label or self._default_label()
        self.can_rename = can_rename(self.policy)
        on_finding = self._note_finding if self.observes or self.recorders else None
        self.checker = Checker(self.policy, self.mode, on_finding)
        self.memory = Memory()
        self.history = History()
        self._logged: Lru[bool] = Lru(1_000_000)

    def count(self, turn: Turn, **of_a_retry: object) -> None:
        """Give a turn to the record and to `on_turn`, whose errors never reach the request."""
        for recorder in self.recorders:
            recorder.turn(turn, **of_a_retry)
        try:
            if self.on_turn:
                self.on_turn(turn)
        except Exception as error:
            if self._first_time("on_turn"):
                log("warning", "safetools.on_turn_failed", error=type(error).__name__)

    def record(self, kind: str, api: Api, model: str, names: NameSafety, fields: Json) -> None:
        """Write the line of a request that was mended, or that failed without a turn to say so."""
        about = {"time": time.time(), "api": api, "model": model, "label": self.label}
        for recorder in self.recorders:
            recorder.request(kind, {**about, "names": names, **fields})

    def note_refusal(
        self,
        error: SchemaError | TranslationError,
        api: Api,
        model: str,
        names: NameSafety = "clean",
    ) -> None:
        """Log and record an error that is about to be raised, since a framework may swallow it."""
        if isinstance(error, SchemaError):
            tool = error.findings[0].tool
            found = [
                f"{each.tool}: {each.path or each.name} [{each.rule}]" for each in error.findings
            ]
        else:  # its text may hold a key of the user's data
            tool, found = error._tool, []
        name = type(error).__name__
        if self.mode != "guard":
            return
        names = "unsafe" if isinstance(error, SchemaNameError) else names
        self.record("refused", api, model.rpartition("/")[2], names, {"error": name})
        if self._first_time(name, tool, *found):
            log("warning", "safetools.refused", error=name, tool=tool, findings=found[:_MOST_NAMED])
            for recorder in self.recorders:
                recorder.refusal(name, tool)

    def note_untranslated(
        self,
        error: TranslationError,
        answer: object,
        api: Api,
        model: str,
        names: NameSafety = "renamed",
    ) -> None:
        """Give an error the answer that it is about, and log it."""
        error.response = error.response or answer
        self.note_refusal(error, api, model, names)

    @contextlib.contextmanager
    def logging_errors_if_observing(self) -> Iterator[None]:
        """A block whose errors are raised as usual, unless the guard only observes."""
        try:
            yield
        except Exception as error:
            if not self.observes:
                raise
            with contextlib.suppress(Exception):  # the fault may be in what this calls
                _log_failure(error)

    def _note_finding(self, finding: Finding, alias_cures: bool) -> None:
        for recorder in self.recorders:
            recorder.finding(finding, alias_cures=alias_cures)
        if self.observes:
            log_finding(finding)

    def _default_label(self) -> str:
        """The mode, and the settings that change what is sent. A list of names is a checksum."""
        settings = as_options(self.policy)
        if self.mode == "guard" and self.retries != _DEFAULT_RETRIES:
            settings["retry_malformed"] = self.retries
        if self.retries and set(self.act_on) != LOSSES:
            settings["act_on"] = sorted(self.act_on)
        words = [str(self.mode)]
        for option, value in settings.items():
            if isinstance(value, dict | list):
                value = f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):08x}"[:6]
            words.append(option if value is True else f"{option}={value}")
        return " ".join(words)

    def _changes_to_traffic(self) -> list[str]:
        changes = [option for option in RENAMING_OPTIONS if getattr(self.policy, option)]
        if self.retry_malformed:
            changes.append("retry_malformed")
        if self.on_malformed == "raise":
            changes.append('on_malformed="raise"')
        return changes

    def _first_time(self, *identity: Hashable) -> bool:
        return self._logged.add(hash(identity), True)


def _log_failure(error: Exception) -> None:
    """Log where an error arose. Its text may hold the user's data, unless it is about the SDK."""
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    name, place = type(error).__name__, f"{frame.f_globals.get('__name__')}:{line}"
    cause = str(error) if isinstance(error, UnsupportedSDKError) else None
    if first_time("observer_failed", name, place):
        log("warning", "safetools.observer_failed", error=name, place=place, cause=cause)
