"""`RequestDraft`: a request's history as a private copy, in which faults are found and mended."""

import itertools
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from safetools._base.fields import Json, each, get, listed
from safetools._base.locks import lazy
from safetools._base.names import as_much_as_a_name, quoted
from safetools._guard.entries import CONTENT_TYPES, is_partial, steps_in
from safetools._guard.history import MODEL_ROLES
from safetools._guard.refused.pairing import Pairing, pair


class Spot(NamedTuple):
    """Where a fault is. `words` go on from the place, and `target` is what its mend needs."""

    place: str
    words: str
    target: Any = None


@dataclass(eq=False)
class Content:
    """One content. `place` is where the request has it, whatever is mended before it."""

    place: str
    role: Any
    parts: list[Json]
    written: Json = field(default_factory=dict)

    @property
    def is_the_models(self) -> bool:
        return bool(self.calls) or (self.role in MODEL_ROLES and not self.results)

    @property
    def call_parts(self) -> list[Json]:
        """The parts that begin a call, as the later pieces of a streamed one do not."""
        return [part for part in self.parts if _begins_a_call(get(part, "functionCall"))]

    @property
    def calls(self) -> list[Json]:
        return each(self.call_parts, "functionCall")

    @property
    def results(self) -> list[Json]:
        return each(self.parts, "functionResponse")

    @property
    def is_empty(self) -> bool:
        return all(map(is_empty, self.parts))


def _begins_a_call(call: Any) -> bool:
    is_piece = get(call, "willContinue") or get(call, "partialArgs")
    return bool(get(call, "name")) or (get(call, "args") is not None and not is_piece)


def is_empty(part: Json) -> bool:
    return all(value in (None, "") for key, value in part.items() if key != "thought")


def named(holder: Json) -> str:
    """A tool's name for a note. A model may have made it up, and an alias would disguise that."""
    name = str(holder.get("name") or "*")
    return quoted("*" if name.endswith("_") else as_much_as_a_name(name, ()))


@dataclass(eq=False)
class Round:
    """The contents of one turn of the model's, and those after it. Either list may be empty."""

    asking: list[Content]
    answering: list[Content]
    tools: Container[str]

    @lazy
    def calls(self) -> list[Json]:
        return [call for content in self.asking for call in content.calls]

    @lazy
    def pairing(self) -> Pairing:
        results = [r for content in (*self.asking, *self.answering) for r in content.results]
        return pair(self.calls, results, self.tools)


class RequestDraft:
    """A request to `resource`, with contents, parts and results that may be changed in place.

    `rejection` is what Gemini has said of it.
    """

    def __init__(self, request: Any, resource: str, rejection: str = "") -> None:
        self.request: Json = request if isinstance(request, dict) else {}
        self.resource, self.rejection = resource, rejection
        self.is_interaction = "input" in self.request
        self.is_partial = is_partial(request)
        self._tools = {str(d.get("name")) for d in each(request, "tools", "functionDeclarations")}
        self._tools |= {
            str(c.get("name")) for c in each(request, "contents", "parts", "functionCall")
        }
        if self.is_interaction:
            self.contents = list(_steps_as_contents(listed(request["input"])))
        else:
            self.contents = list(map(_copy, itertools.count(), listed(get(request, "contents"))))

    @property
    def contents(self) -> list[Content]:
        return [content for one in self.rounds for content in (*one.asking, *one.answering)]

    @contents.setter
    def contents(self, contents: list[Content]) -> None:
        """Divide them into rounds, whose calls and results are then paired anew."""
        self.rounds: list[Round] = []
        for is_the_models, run in itertools.groupby(contents, lambda one: one.is_the_models):
            if is_the_models or not self.rounds:
                self.rounds.append(Round([], [], self._tools))
            (self.rounds[-1].asking if is_the_models else self.rounds[-1].answering).extend(run)

    def body(self) -> Json:
        """The request as it now stands."""
        contents = [
            {**one.written, **({"role": one.role} if one.role else {}), "parts": one.parts}
            for one in self.contents
        ]
        return {**self.request, "contents": contents}


def _copy(index: int, content: Any) -> Content:
    parts = [
        {key: dict(value) if isinstance(value, dict) else value for key, value in part.items()}
        for part in each(content, "parts")
    ]
    written = content if isinstance(content, dict) else {}
    return Content(f"contents[{index}]", written.get("role"), parts, written)


def _steps_as_contents(items: list[Any]) -> Iterator[Content]:
    """An interaction's steps, for the faults that they can share with contents.

    A call counts as signed if any step of its turn before it has a signature.
    """
    signature = None
    for index, item in enumerate(items):
        for step in steps_in(item):
            kind, own = get(step, "type"), get(step, "signature")
            about = {"name": get(step, "name"), "id": get(step, "call_id") or get(step, "id")}
            is_the_users = kind in (None, "user_input", "system_input", *CONTENT_TYPES)
            is_the_users = is_the_users and get(item, "role") not in MODEL_ROLES
            signature = None if is_the_users or kind == "function_result" else own or signature
            parts: dict[str, Json] = {
                "function_call": {"functionCall": about, "thoughtSignature": signature},
                "function_result": {"functionResponse": about},
                "tool_search_call": {"toolCall": about, "thoughtSignature": own},
            }
            part = parts.get(str(kind), {"text": str(kind)})
            yield Content(f"input[{index}]", "user" if is_the_users else "model", [part])
