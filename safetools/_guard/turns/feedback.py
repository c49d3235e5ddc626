"""What a retry tells the model of its lost turn, in one form for all APIs.

It goes at the end of the request, since in the system prompt it is reported to fail and to break
caching: https://github.com/google-gemini/gemini-cli/issues/28909.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from safetools._guard.transcript import BegunCall
from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.past import Past
from safetools._guard.turns.wrong_calls import correction

_NO_FUNCTION = "No function can be called now, so your last call was not made. Answer in text."
_MUST_CALL = "Your last turn made no function call, and one is required. Make it now."
_BESIDE_A_WRONG_CALL = (
    "This call was not run, since another call of its turn was wrong. Make it again as it is."
)


class Feedback(NamedTuple):
    """The turn that the model is shown, an error for each of its calls, and a line of the user's.

    With none of these, the request goes again as it was.
    """

    shown: Attempt | None = None
    errors: Sequence[tuple[BegunCall, str]] = ()
    line: str = ""


def feedback_on(lost: Attempt, past: Past) -> Feedback:
    kind, turn = lost.outcome
    expected = lost.sent.expectation
    if turn.has_wrong_call:
        errors = [
            (call, correction(call, lost.scope, expected) if call.fault else _BESIDE_A_WRONG_CALL)
            for call in turn.said.calls
        ]
        return Feedback(lost, errors)
    if kind.may_be_chance and lost.number == 1 and not expected.is_deterministic:
        return Feedback()
    if kind.tried_to_call and not (expected.may_call and lost.offers_functions):
        return Feedback(line=_NO_FUNCTION)
    if kind.name == "empty" and expected.must_call:
        return Feedback(line=_MUST_CALL)
    if kind.name == "empty" and not past.has_results:  # the model may be meant to stay silent
        return Feedback()
    return Feedback(lost if kind.shows_its_text and not turn.said.calls else None, line=kind.line)


def repeated_text(text: str, earlier: Iterable[str]) -> int:
    """How many characters at the start of `text` only repeat one of the `earlier` texts."""
    body = text.lstrip()
    forms = (form for each in earlier if each.strip() for form in (each.lstrip(), each.strip()))
    repeated = [len(form) for form in forms if body.startswith(form)]
    return len(text) - len(body) + max(repeated) if any(repeated) else 0
