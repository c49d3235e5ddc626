"""Adds notes to a 400 that name the tool, or the place in the history, that caused it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from safetools._base.fields import get, listed
from safetools._base.names import counted, printable, quoted
from safetools._check.tool import check
from safetools._guard.scope import Scope
from safetools._guard.turns.past import Entry, entries

_MOST_NOTES = 5

_DECLARATION = re.compile(
    r"(?:tools\[(\d{1,6})\]\.)?function_?declarations\[(\d{1,6})\]|tools[\[.](\d{1,6})\]?",
    re.IGNORECASE,
)
# Both texts are reported for one cause: https://github.com/bethington/ghidra-mcp/issues/440
_STATES = (
    "Long enums, wide bounds on numbers and array lengths, formats, and many optional properties "
    "all add states; send fewer or simpler tools."
)


_BEFORE_SIGNATURES = re.compile(r"gemini-[12]\b")
_SIGNS_ITS_CALLS = re.compile(r"gemini-(?:\d|.*latest)")


def notes_on_request(rejection: str, request: Any, scope: Scope, model: str = "") -> Iterator[str]:
    """Notes that say what a 400 may be about, the history first. `request` is as it was sent."""
    about_history = list(faults_in_history(rejection, request, model))
    yield from (printable(f"safetools: {fault}") for fault in about_history[:_MOST_NOTES])
    places = {match.groups(): match[0] for match in _DECLARATION.finditer(rejection)}
    if "too many states" in rejection.lower():
        yield f"safetools: Gemini publishes no threshold for this. {_STATES}"
    elif (
        "contains an invalid argument" in rejection
        and scope.offered.tools
        and not (places or about_history)
    ):
        tools = counted(len(scope.offered.tools), "function")
        yield (
            f"safetools: the tools are one possible cause. This request has {tools}, and Gemini "
            f"also answers this when their schemas have too many states. {_STATES}"
        )
    for indexes, place in places.items():
        for wire_name in _names_at(request, *indexes):
            if tool := scope.called(wire_name):
                findings = check(tool.declaration, scope.guard.policy, structure=True).findings
                headline = f"safetools: {place} is the tool {quoted(tool.plan.original_name)}"
                yield "\n".join([printable(headline), *map(str, findings)])


def _names_at(request: Any, group: str | None, index: str | None, tool: str | None) -> list[Any]:
    tools = listed(get(request, "tools"))
    groups = [listed(get(each, "functionDeclarations")) for each in tools]
    if index is None:
        found = tools[int(tool or 0) :][:1]
    elif not any(groups):  # an interaction's functions, which the server puts into one group
        found = [each for each in tools if get(each, "type") == "function"][int(index) :][:1]
    else:
        chosen = groups if group is None else groups[int(group) :][:1]
        found = [each for declarations in chosen for each in declarations[int(index) :][:1]]
    return [get(each, "name") for each in found]


def faults_in_history(rejection: str, request: Any, model: str) -> Iterator[str]:
    """A sentence for each fault in a history that Gemini answers with a 400, with its place.

    See https://github.com/googleapis/python-genai/issues/1938 for the signature, and
    https://github.com/google-gemini/gemini-cli/issues/26956 for a response with no call.
    """
    history = [each for each in entries(request) if each.kind != "answer"]
    runs = [list(run) for _, run in itertools.groupby(history, lambda entry: entry.kind)]
    needs_signatures = _SIGNS_ITS_CALLS.search(model) and not _BEFORE_SIGNATURES.search(model)
    if needs_signatures or "signature" in rejection:
        yield from _unsigned(runs)
    is_partial = any(get(request, key) for key in ("cachedContent", "previous_interaction_id"))
    if history and history[0].kind == "call" and not is_partial:
        yield (
            f"{history[0].place} has a call to {quoted(history[0].name)} that follows no message "
            "of the user's. When you trim the history, begin it with one."
        )
    for result in (each for each in history if each.call_id == ""):
        yield f"{result.place} is a result with no `call_id`. Give it the `id` of its call."
    for before, run, after in zip([[], *runs], runs, [*runs[1:], []], strict=False):
        first = run[0]
        if first.kind == "call":
            yield from _unanswered(run, [each for each in after if each.kind == "result"])
        elif first.kind == "result" and (before[-1].kind != "call" if before else not is_partial):
            yield (
                f"{first.place} has a response for {quoted(first.name)} that follows no call. Keep "
                "each call together with its response when you trim or filter the history."
            )


def _unsigned(runs: list[list[Entry]]) -> Iterator[str]:
    """Gemini checks the first call of each step, in the steps since the user last spoke."""
    present = list(itertools.takewhile(lambda run: run[0].kind != "prompt", reversed(runs)))
    for first, *_ in reversed(present):
        if not first.is_signed:
            yield (
                f"{first.place} has a call to {quoted(first.name)} with no thought signature, "
                "which Gemini 3 requires. Send the model's content back exactly as it came."
            )


def _unanswered(calls: list[Entry], results: list[Entry]) -> Iterator[str]:
    if len(calls) != len(results):
        asked, answered = (Counter(each.name for each in side) for side in (calls, results))
        name = next(iter((asked - answered) or (answered - asked)))
        yield (
            f"{calls[0].place} has {counted(len(calls), 'call')}, and is followed by "
            f"{counted(len(results), 'response')}; they differ for {quoted(name)}. Answer every "
            "call exactly once, in the next content."
        )
