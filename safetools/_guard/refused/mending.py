"""`Mending`: what becomes of one request that Gemini refuses, or has refused the like of.

Nothing is mended by a rule alone, since such rules go stale. A refusal does not say which of
several faults it is for, so a later request is mended at once only if it has them all.
"""

import enum
import re
from typing import Any

from safetools._base.fields import Json
from safetools._base.log import first_time, log
from safetools._base.names import printable, shortened
from safetools._guard.refused.draft import RequestDraft
from safetools._guard.refused.faults import FAULTS, UNPAIRED_RESULT, Found, examine
from safetools._guard.refused.notes import notes_on_request
from safetools._guard.scope import Scope
from safetools._guard.transcript import SentRequest

_NOT_THE_HISTORY = re.compile(
    r"function_?declarations\[|api[ _]key|too many states|token count", re.IGNORECASE
)
_BAD_SIGNATURE = re.compile(r"(?:corrupt|invalid)\w*[ _]thought.?signature|signature is not valid")
_MOST_REFUSALS = 16  # that are remembered of one model


class _Original(enum.Enum):
    """What is known of the request as the caller wrote it."""

    SENT_FIRST = enum.auto()
    UNSENT = enum.auto()  # it was mended at once
    SENT_LAST = enum.auto()  # after that mend was refused, since it may have gone stale


class Mending:
    """The mends of one request. Of one that is not for generate, there are only notes."""

    def __init__(self, scope: Scope, sent: SentRequest) -> None:
        self._scope, self._sent, self._memory = scope, sent, scope.guard.memory
        self._original = _Original.SENT_FIRST
        self._mended: list[Found] = []  # in the latest mend that was sent
        self._remembered = ""  # what the model has said of earlier requests
        self._rejections: list[str] = []  # and of this one, where a mend followed
        self._signatures: frozenset[str] = frozenset()  # that it may have called invalid

    def at_once(self) -> Json | None:
        """The request, mended, if the model has refused one with the same faults."""
        if not (refusals := self._memory.refusals.get(self._sent.resource)):
            return None
        self._remembered, names = " ".join(refusals.values()), frozenset().union(*refusals)
        draft = RequestDraft(self._sent.body, self._sent.resource, self._remembered)
        draft.refused_signatures = self._signatures = frozenset(
            each
            for each in draft.signatures()
            if self._memory.refused_signatures.get((self._sent.resource, hash(each)))
        )
        mended = examine(draft, [fault for fault in FAULTS if fault.name in names])
        if not any(faults <= _names(mended) for faults in refusals):
            return None
        self._mended, self._original = mended, _Original.UNSENT
        return draft.body()

    def after(self, rejection: str) -> Json | None:
        """The request to send again after a 400 with this text, if there is one left to try.

        One mend covers all that the request's structure shows. Only Gemini's words can show a
        signature that is invalid or a flag that it wants, so those may each take another.
        """
        guard = self._scope.guard
        if guard.mode != "guard" or not guard.retries or self._original is _Original.SENT_LAST:
            return None
        draft, found = self._examined(rejection)
        if _places(mended := _mendable(found)) - _places(self._mended):
            self._mended, self._signatures = mended, draft.refused_signatures
            self._rejections.append(shortened(rejection))
            return draft.body()
        if found and self._original is _Original.UNSENT:
            self._original = _Original.SENT_LAST
            return dict(self._sent.body)
        return None

    def paired(self, body: Json) -> Json:
        """A retry with its results paired to their calls, which may be why the model was silent."""
        found = examine(draft := RequestDraft(body, self._sent.resource), [UNPAIRED_RESULT])
        self._log(found)
        return draft.body() if found else body

    def note_acceptance(self) -> None:
        if self._original is _Original.SENT_LAST:
            self._memory.refusals.put(self._sent.resource, {})
        elif self._mended:
            self._note_mend()

    def _note_mend(self) -> None:
        resource, memory = self._sent.resource, self._memory
        if self._rejections:
            earlier = [*(memory.refusals.get(resource) or {}).items()][-_MOST_REFUSALS + 1 :]
            refusals = dict([*earlier, (_names(self._mended), " ".join(self._rejections))])
            memory.refusals.put(resource, refusals, len(repr(refusals)))
            for signature in self._signatures:
                memory.refused_signatures.put((resource, hash(signature)), True)
        self._log(self._mended)
        self._record("mend", self._mended, was_refused=bool(self._rejections))

    def note_refusal(self, rejection: str, second: str | None = None) -> list[str]:
        """Record a 400 that stands, and give its notes. `second` is that of the mended request."""
        _, found = self._examined(rejection)
        is_untried = self._sent.api == "generate" and not self._mended
        self._record("rejection", found, can_be_mended=is_untried and bool(_mendable(found)))
        notes = list(notes_on_request(rejection, self._sent.body, self._scope, found))
        if self._mended:
            names = ", ".join(each.fault.name for each in self._mended)
            again = "sent as written" if self._original is _Original.SENT_LAST else "sent again"
            outcome = f"{again}, and refused too: {shortened(second, 500)}" if second else "sent"
            notes.append(printable(f"safetools: the request was mended ({names}) and {outcome}"))
        return notes

    def _examined(self, rejection: str) -> tuple[RequestDraft, list[Found]]:
        said = " ".join([self._remembered, *self._rejections, rejection])
        draft = RequestDraft(self._sent.body, self._sent.resource, said)
        is_any = _BAD_SIGNATURE.search(rejection.lower())  # it does not say which
        draft.refused_signatures = frozenset(draft.signatures()) if is_any else self._signatures
        return draft, [] if _NOT_THE_HISTORY.search(rejection) else examine(draft)

    def _log(self, mended: list[Found]) -> None:
        for each in mended:
            if first_time("mended", self._sent.model, each.fault.name):
                about = {"model": self._sent.model, "fault": each.fault.name}
                log(
                    "warning",
                    "safetools.mended",
                    **about,
                    place=each.spots[0].place,
                    help=str(each),
                )

    def _record(self, kind: str, found: list[Found], **fields: Any) -> None:
        offered = self._scope.callable_tools
        fields |= {"faults": sorted(_names(found)), "has_functions": offered.may_have_functions}
        self._scope.guard.record(
            kind, self._sent.api, self._sent.model, offered.name_safety, fields
        )


def _mendable(found: list[Found]) -> list[Found]:
    return [each for each in found if each.fault.mend]


def _names(found: list[Found]) -> frozenset[str]:
    return frozenset(each.fault.name for each in found)


def _places(found: list[Found]) -> set[tuple[str, str]]:
    return {(each.fault.name, spot.place) for each in found for spot in each.spots}
