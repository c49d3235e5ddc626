"""What a request expects, and what the model has replied, in one form for all APIs."""

import json
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from safetools._base.fields import Json
from safetools._base.turn import Api
from safetools._check.altered_keys import AlteredKey

# A stream's `step.start` has a call without its arguments. Under this key, a guarded client gives
# that object a `BegunCall`, which gains them as they come.
STREAMED = "_safetools_call"


class Expectation(NamedTuple):
    """What a request allows and demands of the model."""

    allowed: frozenset[str] | None = None  # the tools that the tool choice allows, if it says
    must_call: bool = False
    wants_json: bool = False
    candidates: int = 1
    is_deterministic: bool = False  # so that an equal request is likely to get an equal answer
    streams_arguments: bool = False  # the caller has asked for a call's arguments in pieces
    is_automatic: bool = False  # the SDK runs each call as it comes, and raises for an unknown one
    may_be_silent: bool = False
    follows_results: bool = False

    @property
    def may_call(self) -> bool:
        return self.allowed != frozenset()


class SentRequest(NamedTuple):
    """The request that a turn answers."""

    api: Api
    resource: str  # the model, as the request names it
    body: Any
    expectation: Expectation = Expectation()
    has_run: Container[str] = ()  # the tools whose results the model has just had
    obstacle: str = ""  # why it can never be sent again
    mends: tuple[str, ...] = ()  # the faults that were mended for this sending of it

    @property
    def model(self) -> str:
        return self.resource.rpartition("/")[2]


@dataclass(eq=False)
class BegunCall:
    """A call that the model has at least begun, under the name that it wrote."""

    name: Any
    is_closed: bool = True
    args: Any = None
    call_id: object = None
    pieces: list[Json] = field(default_factory=list)  # on generate and Live, the objects it came in
    argument_text: list[str] = field(default_factory=list)  # as an interaction streams arguments
    argument_paths: list[Any] = field(default_factory=list)  # as Vertex does
    # `fault_of` sets these.
    fault: Literal["altered", "unexpected"] | None = None
    altered_keys: Sequence[AlteredKey] = ()
    lacks_required_key = False
    is_inspected = False
    good_paths = 0  # how many of its first paths are known to be declared

    @property
    def is_whole(self) -> bool:
        pieces = self.argument_text
        if pieces and (last := next(filter(None, map(str.strip, reversed(pieces))), "")):
            return last.endswith("}") and isinstance(self.arguments, dict)
        return self.is_closed

    @property
    def arguments(self) -> Any:
        """Its arguments so far, or `None` if their text is not whole."""
        try:
            text = "".join(self.argument_text).strip()
            return json.loads(text) if text else self.args
        except (ValueError, RecursionError):
            return None


@dataclass
class Transcript:
    """What one candidate has said so far."""

    text: list[str] = field(default_factory=list)  # prose and code, but no thoughts
    has_text: bool = False  # more than white space
    parts: list[Json] = field(default_factory=list)  # on generate, as they came, for a retry
    calls: list[BegunCall] = field(default_factory=list)
    call_at: dict[object, BegunCall] = field(default_factory=dict)  # by keys of each API's choice
    good_calls: int = 0  # how many of its first calls are known to be whole and right
    has_media: bool = False
    has_used_builtin: bool = False
    finish_reason: str | None = None
    finish_message: str = ""
    is_prompt_blocked: bool = False

    def say(self, text: object) -> None:
        if isinstance(text, str) and text:
            self.text.append(text)
            self.has_text = self.has_text or not text.isspace()

    def say_code(self, code: object) -> None:
        """Add the code of a part to the text. If it opens with a call, it is marked as a leak."""
        is_call = str(code).lstrip().removeprefix("print(").startswith("default_api.")
        self.say(f"\n```{'tool_code' * is_call}\n{code}\n```\n")

    @property
    def has_whole_call(self) -> bool:
        return any(call.is_whole for call in self.calls)


class TokenFields(NamedTuple):
    """An API's names for the counts in a usage."""

    total: str
    input: str
    cached: str


class Tokens(NamedTuple):
    """The counts that a `Turn` has, each if the server has said it."""

    total: int | None = None
    input: int | None = None
    cached: int | None = None


_NO_FIELDS, _NO_TOKENS = TokenFields("", "", ""), Tokens()


@dataclass
class Reply:
    """What one attempt has brought back so far. Each API has a function that fills it."""

    expected: int = 1  # candidates
    candidates: defaultdict[str, Transcript] = field(
        default_factory=lambda: defaultdict(Transcript)
    )
    response_id: str | None = None
    usage: Json | None = None  # in the API's own form
    token_fields: TokenFields = _NO_FIELDS
    earlier_tokens: Tokens = _NO_TOKENS  # of the requests that this one continues
    latest_step: str = ""  # its index, in an interaction's stream
    has_parts: bool = False  # thoughts count too
    is_stream: bool = False
    is_final: bool = False  # nothing more will come
    is_unfinished: bool = False  # it runs on, was cancelled, or met an HTTP error: no outcome now
    continuation: object = None  # a token with which the SDK goes on in another request
    stalls: int = 0  # how many such requests in a row have brought nothing

    @property
    def first(self) -> Transcript:
        return self.candidates["0"]

    @property
    def calls(self) -> list[BegunCall]:
        return [call for said in self.candidates.values() for call in said.calls]

    def note_usage(self, response_id: object, usage: object, fields: TokenFields) -> None:
        if isinstance(response_id, str):
            self.response_id = response_id
        if isinstance(usage, dict):
            self.usage, self.token_fields = usage, fields

    @property
    def tokens(self) -> Tokens:
        own = map((self.usage or {}).get, self.token_fields)
        counts = zip(own, self.earlier_tokens, strict=True)
        return Tokens(*(n + (before or 0) if type(n) is int else before for n, before in counts))

    @property
    def has_ended(self) -> bool:
        """Whether all the candidates that are expected have a finish reason."""
        ended = 0
        for said in self.candidates.values():
            if said.is_prompt_blocked:
                return True
            ended += bool(said.finish_reason)
        return ended >= self.expected and ended == len(self.candidates)
