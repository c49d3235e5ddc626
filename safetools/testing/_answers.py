"""What `FakeGemini` records, and what it can be scripted with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from safetools._base.turn import LossKind

CollapseForm = Literal[LossKind, "malformed-response", "blocked"]


@dataclass(frozen=True)
class Request:
    """An HTTP request, or a websocket frame, whose `method` is `"WS"`. `body` is its JSON."""

    method: str
    path: str
    body: Any


@dataclass(frozen=True)
class Call:
    """A function call as the model writes it, in wire names."""

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    """An HTTP error, in Google's form."""

    status: int
    message: str = "scripted failure"


# Google's names for the HTTP statuses: https://ai.google.dev/gemini-api/docs/troubleshooting
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def error_fields(failure: Failure) -> dict[str, Any]:
    status = _STATUSES.get(failure.status, "UNKNOWN")
    return {"code": failure.status, "message": failure.message, "status": status}


@dataclass(frozen=True)
class Collapse:
    """A turn that gives no call to run. `kind` is the outcome that it gets.

    `"malformed"` and `"leaked"` write a call to the first tool that is offered as text.
    `"malformed-response"` is the other way to be malformed: `MALFORMED_RESPONSE`, with no content.
    `"altered"` mangles a key of the first tool that has one, and `"unexpected"` makes a tool up.
    Only a stream can be `"cut-off"`.
    """

    kind: CollapseForm = "malformed"

    def __post_init__(self) -> None:
        if self.kind not in get_args(CollapseForm):
            raise ValueError(f"a collapse is one of {get_args(CollapseForm)}, not {self.kind!r}")


# Text, calls, an error, or raw JSON: one body, or the chunks, events or frames of a stream.
Answer = (
    str
    | Call
    | Sequence[str | Call]
    | Collapse
    | Failure
    | dict[str, Any]
    | Sequence[dict[str, Any]]
)
Script = Answer | Callable[[Request], Answer]


@dataclass(frozen=True)
class Utterance:
    """What the model says, before it is put into the form of one API."""

    text: str = ""
    calls: Sequence[Call] = ()
    finish_reason: str | None = "STOP"
    thought: str = ""
    number: int = 0  # of the turn
    first_call: int = 0  # calls are numbered across all turns, so that their ids are unique
    prompt_tokens: int = 0
