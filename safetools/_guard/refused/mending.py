"""Sends a request, and if Gemini rejects its history, mends that and sends it again.

Nothing is mended by a rule alone, since such rules go stale. Nothing is remembered either, so one
conversation cannot change another's requests.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from safetools._base.log import first_time, log
from safetools._base.names import printable, shortened
from safetools._guard.flow import Deadline, Errand, Flow, Received
from safetools._guard.refused.draft import RequestDraft
from safetools._guard.refused.faults import Found, blamed, examine, is_about_the_history
from safetools._guard.refused.notes import notes_on_request
from safetools._guard.scope import Scope
from safetools._guard.transcript import SentRequest


class Mended(NamedTuple):
    """A request, and the faults that have been mended in it."""

    sent: SentRequest
    faults: Sequence[Found] = ()


def mend(sent: SentRequest, rejection: str = "") -> Mended:
    """A request with its faults mended. `rejection` is all that Gemini has said of it."""
    draft = RequestDraft(sent.body, sent.resource, rejection)
    faults = [each for each in examine(draft) if each.fault.mend]
    mends = tuple(each.fault.name for each in faults)
    return Mended(sent._replace(body=draft.body() if faults else sent.body, mends=mends), faults)


def may_mend(scope: Scope, deadline: Deadline) -> bool:
    return scope.guard.mode == "guard" and scope.guard.retries > 0 and deadline.seconds_left > 0


def send_mended(
    sent: SentRequest, scope: Scope, deadline: Deadline
) -> Flow[tuple[Received, SentRequest]]:
    """The answer to a request or to its mend, or else the first error; and what was sent for it.

    One mend covers all that the request itself shows. Some faults show only in Gemini's words, such
    as an invalid signature, so each new rejection may lead to another.
    """
    request, rejections = Mended(sent), ""
    first = latest = yield Errand(sent.body, None)
    while latest.rejection and is_about_the_history(latest.rejection) and may_mend(scope, deadline):
        mended = mend(sent, rejections := f"{rejections} {latest.rejection}")
        if set(mended.sent.mends) <= set(request.sent.mends):
            break
        request = mended
        if latest is not first:
            latest.discard()
        latest = yield Errand(request.sent.body, deadline.begin_retry())
    if latest is not first and not latest.error:
        first.discard()
        note_mend(request, scope)
        return latest, request.sent
    if first.error and first.rejection:
        for note in note_rejection(sent, scope, first.rejection, is_untried=latest is first):
            first.error.add_note(note)
        if latest is not first:
            first.error.add_note(_note_on_the_mend(request, latest))
    return first, sent


def _note_on_the_mend(request: Mended, failed: Received) -> str:
    names = ", ".join(request.sent.mends)
    cause = shortened(f"{type(failed.error).__name__}: {failed.error}", 500)
    return printable(f"safetools: the request was mended ({names}), and failed too: {cause}")


def note_mend(mended: Mended, scope: Scope) -> None:
    """Log and record a mend that has saved a rejected request."""
    log_mends(mended)
    _record("mend", mended.faults, mended.sent, scope, was_refused=True)


def note_rejection(
    sent: SentRequest, scope: Scope, rejection: str, *, is_untried: bool = True
) -> list[str]:
    """Record a 400 that stands, and give its notes. It `is_untried` if no mend was sent."""
    found = blamed(sent.body, sent.resource, rejection)
    has_mend = sent.api == "generate" and any(each.fault.mend for each in found)
    _record("rejection", found, sent, scope, can_be_mended=is_untried and has_mend)
    return list(notes_on_request(rejection, sent.body, scope, found))


def log_mends(mended: Mended) -> None:
    model = mended.sent.model
    for each in mended.faults:
        if first_time("mended", model, each.fault.name):
            about = {"model": model, "fault": each.fault.name, "place": each.spots[0].place}
            log("warning", "safetools.mended", **about, help=str(each))


def _record(
    kind: str, faults: Sequence[Found], sent: SentRequest, scope: Scope, **fields: Any
) -> None:
    offered = scope.callable_tools
    names = sorted(each.fault.name for each in faults)
    fields |= {"faults": names, "has_functions": offered.may_have_functions}
    scope.guard.record(kind, sent.api, sent.model, offered.name_safety, fields)
