"""What a retry tells the model of its lost turn, in one form for all APIs.

It goes at the end of the request, since in the system prompt it is reported to fail and to break
caching: https://github.com/google-gemini/gemini-cli/issues/28909.
"""

from collections.abc import Sequence
from typing import NamedTuple

from safetools._guard.turns.attempt import Attempt
from safetools._guard.turns.transcript import BegunCall, Transcript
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

    said: Transcript | None = None
    errors: Sequence[tuple[BegunCall, str]] = ()
    line: str = ""


def feedback_on(lost: Attempt) -> Feedback:
    verdict, expected = lost.verdict(), lost.sent.expectation
    assert verdict
    kind, said = verdict.kind, verdict.turn.said
    if any(verdict.turn.faults):
        errors = [
            (call, correction(call, lost.scope, expected) if call.fault else _BESIDE_A_WRONG_CALL)
            for call in said.calls.values()
            if call.is_whole
        ]
        if errors:
            return Feedback(said, errors)
    if kind.may_be_chance and lost.number == 1 and not expected.is_deterministic:
        return Feedback()
    if kind.tried_to_call and not (expected.may_call and lost.offers_functions):
        return Feedback(line=_NO_FUNCTION)
    if kind.line and not kind.tried_to_call and expected.must_call:
        return Feedback(line=_MUST_CALL)
    return Feedback(said if kind.shows_its_text else None, line=kind.line)
