"""A request's expectations and history, and the model's reply, in one form for all APIs."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from safetools._base.fields import each, get, listed
from safetools._base.turn import Api

ANY_TOOL = "*"  # in `has_run`, for a result that does not name its tool


class Expectation(NamedTuple):
    """What a request allows and demands of the model."""

    allowed: frozenset[str] | None = None  # the tools that the tool choice allows, if it says
    must_call: bool = False
    wants_json: bool = False
    candidates: int = 1
    has_run: frozenset[str] = frozenset()  # the tools with a result since the user last spoke

    @property
    def may_call(self) -> bool:
        return self.allowed != frozenset()


class SentRequest(NamedTuple):
    """The request that a turn answers."""

    api: Api
    resource: str  # the model, as the request names it
    body: Any
    expectation: Expectation = Expectation()

    @property
    def model(self) -> str:
        return self.resource.rpartition("/")[2]


@dataclass
class BegunCall:
    """A call that the model has at least begun, under the name that it wrote."""

    name: Any
    is_closed: bool = True
    args: Any = None
    call_id: object = None  # on Interactions, whose later requests name the call by this alone
    argument_text: list[str] = field(default_factory=list)  # as an interaction streams arguments
    argument_paths: list[Any] = field(default_factory=list)  # as Vertex does
    # `inspect_call` sets these.
    fault: Literal["altered", "withheld", "made-up"] | None = None
    has_run_before: bool = False
    is_named = is_inspected = False

    @property
    def is_whole(self) -> bool:
        is_streamed = any(text.strip() for text in self.argument_text)
        return isinstance(self.arguments, dict) if is_streamed else self.is_closed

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
    """What one candidate has said so far, apart from its thoughts."""

    text: list[str] = field(default_factory=list)  # prose and code
    has_text: bool = False  # more than white space
    calls: dict[object, BegunCall] = field(default_factory=dict)  # by their place in the turn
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
        self.say(f"\n```\n{code}\n```\n")

    @property
    def has_whole_call(self) -> bool:
        return any(call.is_whole for call in self.calls.values())


@dataclass
class Reply:
    """What one attempt has brought back so far. Each API has a function that fills it."""

    candidates: defaultdict[str, Transcript] = field(
        default_factory=lambda: defaultdict(Transcript)
    )
    response_id: str | None = None
    tokens: int | None = None
    earlier_tokens: int = 0  # of the requests that this one continues
    has_parts: bool = False  # thoughts count too
    is_stream: bool = False
    is_final: bool = False  # the server has said that nothing follows
    is_unfinished: bool = False  # it runs on, was cancelled, or met an HTTP error: no outcome now
    continuation: object = None  # a token with which the SDK goes on in another request
    stalls: int = 0  # how many such requests in a row have brought nothing

    @property
    def first(self) -> Transcript:
        return self.candidates["0"]

    @property
    def first_calls(self) -> list[BegunCall]:
        return list(self.first.calls.values()) if "0" in self.candidates else []

    @property
    def has_wrong_call(self) -> bool:
        return bool(calls := self.first_calls) and any(call.fault for call in calls)

    def note_usage(self, response_id: object, tokens: object) -> None:
        if isinstance(response_id, str):
            self.response_id = response_id
        if isinstance(tokens, int):
            self.tokens = self.earlier_tokens + tokens

    def has_ended(self, expected: int) -> bool:
        """Whether all the candidates that are `expected` have a finish reason."""
        ended = [each for each in self.candidates.values() if each.finish_reason]
        if not ended:
            return False
        is_blocked = any(each.is_prompt_blocked for each in ended)
        return is_blocked or len(ended) >= max(expected, len(self.candidates))


class Entry(NamedTuple):
    """One part of a content, or one step of an interaction."""

    kind: Literal["prompt", "call", "result"]
    place: str
    name: str = ""
    value: Any = None  # a call's arguments, or a result
    is_signed: bool = True
    call_id: object = None  # of an interaction's result, for which it is required


def entries(request: Any) -> list[Entry]:
    return list(_steps(request) if get(request, "input") else _parts(request))


def since_the_user_spoke(request: Any) -> list[Entry]:
    latest = itertools.takewhile(lambda entry: entry.kind != "prompt", reversed(entries(request)))
    return list(latest)[::-1]


def tools_that_have_run(request: Any) -> frozenset[str]:
    return frozenset(each.name for each in since_the_user_spoke(request) if each.kind == "result")


def _parts(request: Any) -> Iterator[Entry]:
    for index, content in enumerate(listed(get(request, "contents"))):
        place, is_prompt = f"contents[{index}]", get(content, "role") != "model"
        for part in each(content, "parts"):
            if call := get(part, "functionCall"):
                name, is_signed = get(call, "name"), bool(get(part, "thoughtSignature"))
                if name:
                    yield Entry("call", place, str(name), get(call, "args"), is_signed)
            elif result := get(part, "functionResponse"):
                is_prompt = False
                yield Entry("result", place, str(get(result, "name")), get(result, "response"))
        if is_prompt:
            yield Entry("prompt", place)


def _steps(request: Any) -> Iterator[Entry]:
    names: dict[str, str] = {}
    for index, step in enumerate(listed(request["input"])):
        place, kind = f"input[{index}]", get(step, "type")
        if kind == "function_call":
            name = names[str(step.get("id"))] = str(step.get("name"))
            yield Entry("call", place, name, step.get("arguments"))
        elif kind == "function_result":
            call_id = step.get("call_id")
            name = str(step.get("name") or names.get(str(call_id), ANY_TOOL))
            yield Entry("result", place, name, step.get("result"), call_id=call_id or "")
        elif kind == "user_input":
            yield Entry("prompt", place)
