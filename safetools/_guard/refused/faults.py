"""The table of faults in a request's history, each with Gemini's words, its mend and its sources.

A mend drops nothing and says nothing false. None was tried on Gemini. The rows are in the order in
which they are mended, and each sees the history as those before it have left it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from safetools._base.names import counted
from safetools._base.rule_table import github
from safetools._guard.refused import contents, rounds
from safetools._guard.refused.draft import RequestDraft, Spot

MISSING_SIGNATURE = "MISSING_THOUGHT_SIGNATURE"  # a finish reason that is a rejection

_SIGNATURES = "https://ai.google.dev/gemini-api/docs/thought-signatures"
_COSTS_QUALITY = "Google warns that its stand-in for a signature makes answers worse, so"
_ORDER = "function call turn comes immediately"
_COUNT = "number of function response parts"
_ROLE = r"role \W*{}\W* is not supported|use a valid role"
# The whole message, between its quotes in the error's text.
_BARE = r"""["'](?:request contains an )?invalid argument\.?\\*["']"""


class Fault(NamedTuple):
    """One kind of fault. `change` says what to do in the application.

    `words` is a pattern for what Gemini says of it. The fault is looked for in a request that it
    `applies` to, and in any other only if Gemini has used those words.
    """

    name: str
    words: str
    find: Callable[[RequestDraft], Iterator[Spot]]
    mend: Callable[[RequestDraft, list[Any]], None] | None  # given the targets of all its spots
    change: str
    sources: Sequence[str] = ()
    applies: Callable[[RequestDraft], bool] = lambda draft: True
    can_be_silent: bool = False  # Gemini may answer it with HTTP 200, and a useless turn
    is_in_steps: bool = False  # an interaction can have it too

    def is_named_in(self, rejection: str) -> bool:
        return bool(re.search(self.words, rejection, re.IGNORECASE))


def _only_if_named(draft: RequestDraft) -> bool:
    return False


FAULTS = (
    Fault(
        "tool-role",
        _ROLE.format("(?:tool|function)"),
        contents.tool_roles,
        contents.set_roles,
        'Send results with the role "user".',
        [github("genkit-ai/genkit/pull/5780")],
    ),
    Fault(
        "assistant-role",
        _ROLE.format("assistant"),
        contents.assistant_roles,
        contents.set_roles,
        'Send the model\'s turns with the role "model".',
    ),
    Fault(
        "empty-content",
        "parts must not be empty|at least one parts field|input cannot be empty|"
        "empty text parameter|must have a text parameter|one initialized field",
        contents.empty_contents,
        contents.leave_out,
        "Leave empty contents and texts out of the history.",
        [github("envoyproxy/ai-gateway/pull/2686"), github("janhq/jan/issues/5741")],
    ),
    Fault(
        "split-turn",
        f"{_ORDER}|{_COUNT}",
        rounds.split_turns,
        rounds.join,
        "Keep a turn's text and calls in one content, and all their results in the next.",
        [github("docker/docker-agent/issues/2959"), github("pydantic/pydantic-ai/issues/3692")],
    ),
    Fault(
        "unpaired-result",
        "name cannot be empty",
        rounds.unpaired_results,
        rounds.name_after_calls,
        "Give each result the name and the id of its call.",
        [
            "https://ai.google.dev/gemini-api/docs/whats-new-gemini-3.5",
            github("langflow-ai/langflow/issues/8212"),
            github("aaif-goose/goose/issues/6293"),
        ],
        can_be_silent=True,
    ),
    Fault(
        "unanswered-call",
        _COUNT,
        rounds.unanswered_calls,
        rounds.answer_with_errors,
        "Answer every call exactly once, in the next content.",
        [github("microsoft/vscode/issues/299295"), github("openclaw/openclaw/issues/296")],
        can_be_silent=True,
        is_in_steps=True,
    ),
    Fault(
        "stray-result",
        "function response turn comes immediately",
        rounds.stray_results,
        rounds.put_calls_before,
        "Keep each call together with its result when you trim or filter the history.",
        [
            github("google-gemini/gemini-cli/issues/26956"),
            github("AstrBotDevs/AstrBot/issues/8773"),
        ],
        can_be_silent=True,
        is_in_steps=True,
    ),
    Fault(
        "refused-id",
        r"unknown name \W*id\b(?!\W* at \W*(?:tools|generation))",
        rounds.ids,
        rounds.leave_ids_out,
        "Leave the ids of calls and results out for this back end.",
        [github("MoonshotAI/kimi-cli/pull/1582")],
        _only_if_named,
    ),
    Fault(
        "part-after-result",
        "ending with a model turn",
        contents.parts_after_results,
        contents.set_apart,
        "Put text into a content of its own, and a tool's media inside its result.",
        [github("google/oss-rebuild/pull/1559"), github("MoonshotAI/kimi-code/issues/3274")],
    ),
    Fault(
        "ref-in-result",
        "does not match to a display_name",
        contents.references,
        contents.send_as_text,
        "Gemini 3 takes that key to point at media, so return such a result as JSON text.",
        [github("vercel/ai/issues/14369")],
        contents.is_gemini_3,
    ),
    Fault(
        "opening-call",
        _ORDER,
        contents.opening_calls,
        contents.put_a_message_first,
        "When you trim the history, begin it with one.",
        [github("pydantic/pydantic-ai/issues/3692")],
        is_in_steps=True,
    ),
    Fault(
        "refused-signature",
        r"(?:corrupt|invalid)\w*[ _]thought.?signature|signature is not valid",
        contents.signatures,
        contents.sign,
        f"{_COSTS_QUALITY} keep a conversation on one model and back end, and store signatures "
        "as bytes.",
        [_SIGNATURES],
        _only_if_named,
    ),
    Fault(
        "unsigned-call",
        r"missing[ _](?:an? )?\W?thought.?signature",
        contents.unsigned_calls,
        contents.sign,
        f"{_COSTS_QUALITY} store the model's content whole, and send it back as it came.",
        [_SIGNATURES, github("langchain-ai/langchain-google/issues/1570")],
        contents.is_gemini_3,
        is_in_steps=True,
    ),
    Fault(
        "builtins-beside-functions",
        "include_?server_?side_?tool_?invocations to",
        contents.builtins_beside_functions,
        contents.set_the_flag,
        "Set tool_config.include_server_side_tool_invocations, and send the model's content back "
        "whole.",
        [github("AstrBotDevs/AstrBot/issues/9937")],
        _only_if_named,
    ),
    # To mend any of these would be to guess, or to change the meaning.
    Fault(
        "unidentified-result",
        r"name cannot be empty|\bcall_id\b",
        rounds.unidentified_results,
        None,
        "Give each result the name and the id of its call.",
        is_in_steps=True,
    ),
    Fault(
        "shared-id",
        _BARE,
        rounds.shared_ids,
        None,
        "Give each call an id of its own.",
        [github("watt-mind/coach/pull/280")],
        is_in_steps=True,
    ),
    Fault(
        "empty-message",
        "parts must not be empty",
        contents.empty_message,
        None,
        "Send a message with some text.",
    ),
    Fault(
        "ends-with-model",
        "ending with a model turn",
        contents.models_end,
        None,
        "From Gemini 3.6 on, the last content must be the user's.",
        [github("pipecat-ai/pipecat/pull/5821")],
        contents.is_gemini_3,
    ),
)


class Found(NamedTuple):
    """A fault of one request, with each place that has it."""

    fault: Fault
    spots: list[Spot]

    def __str__(self) -> str:
        first, *rest = self.spots
        more = f" ({counted(len(rest), 'more such place')})" if rest else ""
        return f"{first.place} {first.words}{more}. {self.fault.change}"


def is_about_the_history(rejection: str) -> bool:
    """Whether the text of a 400 has the words of any fault, or says only "invalid argument"."""
    is_bare = re.search(_BARE, rejection, re.IGNORECASE)
    return bool(is_bare) or any(fault.is_named_in(rejection) for fault in FAULTS)


def examine(draft: RequestDraft) -> list[Found]:
    """The faults of a draft. One of generate is left with all those mended that can be."""
    found = []
    for fault in FAULTS:
        is_possible = fault.is_in_steps or not draft.is_interaction
        is_sought = is_possible and (fault.applies(draft) or fault.is_named_in(draft.rejection))
        if is_sought and (spots := list(fault.find(draft))):
            found.append(Found(fault, spots))
            if fault.mend and not draft.is_interaction:
                fault.mend(draft, [spot.target for spot in spots])
    return found


def blamed(request: Any, resource: str, rejection: str) -> list[Found]:
    """The faults of a request that a rejection may be for."""
    is_blamed = is_about_the_history(rejection)
    return examine(RequestDraft(request, resource, rejection)) if is_blamed else []


def causes_of_silence(request: Any, resource: str) -> list[Found]:
    return [each for each in examine(RequestDraft(request, resource)) if each.fault.can_be_silent]
