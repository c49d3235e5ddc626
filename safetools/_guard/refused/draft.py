"""`RequestDraft`: a request's history as a private copy, in which faults are found and mended."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from safetools._base.fields import Json, each, get, listed
from safetools._guard.entries import Entry, entries, is_partial
from safetools._guard.history import MODEL_ROLES


@dataclass(eq=False)
class Content:
    """One content. `place` is where the request has it, whatever is mended before it."""

    place: str
    role: Any
    parts: list[Json]
    written: Json = field(default_factory=dict)

    @property
    def is_the_models(self) -> bool:
        return self.role in MODEL_ROLES

    @property
    def calls(self) -> list[Json]:
        """The parts that begin a call. The later pieces of a streamed one have no name."""
        return [part for part in self.parts if get(part, "functionCall", "name")]

    @property
    def results(self) -> list[Json]:
        return each(self.parts, "functionResponse")


class RequestDraft:
    """A request to `resource`, with contents, parts and results that may be changed in place.

    `rejection` is what Gemini has said of it, or of requests like it. `refused_signatures` are
    the thought signatures that it may have meant.
    """

    def __init__(self, request: Any, resource: str, rejection: str = "") -> None:
        self.request: Json = request if isinstance(request, dict) else {}
        self.resource, self.rejection = resource, rejection
        self.refused_signatures = frozenset[str]()
        self.is_interaction = "input" in self.request
        self.is_partial = is_partial(request)
        if self.is_interaction:
            self.contents = list(_steps_as_contents(entries(request)))
        else:
            self.contents = list(map(_copy, itertools.count(), listed(get(request, "contents"))))

    def runs(self) -> Iterator[list[Content]]:
        """The contents that follow one another on one side: the model's, or the other."""
        runs = itertools.groupby(self.contents, lambda content: content.is_the_models)
        return (list(run) for _, run in runs)

    def rounds(self) -> Iterator[tuple[Content | None, Content | None]]:
        """Each content with calls, and the one with their results. Either may be missing."""
        for before, content in itertools.pairwise([None, *self.contents, None]):
            asking = before if before and before.calls else None
            answering = content if content and content.results else None
            if asking or answering:
                yield asking, answering

    def signatures(self) -> list[str]:
        parts = (part for content in self.contents for part in content.parts)
        return [str(found) for part in parts if (found := get(part, "thoughtSignature"))]

    def body(self) -> Json:
        """The request as it now stands."""
        contents = [
            {**each.written, **({"role": each.role} if each.role else {}), "parts": each.parts}
            for each in self.contents
        ]
        return {**self.request, "contents": contents}


def _copy(index: int, content: Any) -> Content:
    parts = [
        {key: dict(value) if isinstance(value, dict) else value for key, value in part.items()}
        for part in each(content, "parts")
    ]
    written = content if isinstance(content, dict) else {}
    return Content(f"contents[{index}]", written.get("role"), parts, written)


def _steps_as_contents(history: list[Entry]) -> Iterator[Content]:
    """An interaction's steps, for the faults that they can share with contents."""

    def part(step: Entry) -> Json:
        named = {"name": step.name, "id": step.call_id}
        parts: dict[str, Json] = {
            "call": {"functionCall": named, "thoughtSignature": "none is needed"},
            "result": {"functionResponse": named},
        }
        return parts.get(step.kind, {"text": step.kind})

    for side, run in itertools.groupby(history, lambda e: e.kind in ("call", "answer") or e.kind):
        steps = list(run)
        yield Content(steps[0].place, "model" if side is True else "user", [*map(part, steps)])
