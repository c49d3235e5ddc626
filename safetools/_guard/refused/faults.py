"""The table of faults in a request's history, each with its sources, its words and its mend.

A mend loses nothing, and makes up no result. None was tried on Gemini: each is the cure that its
sources report. The rows are in the order in which they are mended, and each sees the history as
those before it have left it.
"""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from safetools._base.fields import GROUP_KEYS, Json, each, get, objects_in, spellings, without
from safetools._base.names import as_much_as_a_name, counted, quoted
from safetools._base.rule_table import github
from safetools._guard.generate.media import fits_in_a_result
from safetools._guard.refused.draft import Content, RequestDraft

SIGNATURE_STAND_IN = "skip_thought_signature_validator"
_OPENING = "(The conversation before this point is left out.)"
_FROM_GEMINI_3 = re.compile(r"gemini-(?![12]\b)(?:\d|.*latest)")
_SIGNATURES = "https://ai.google.dev/gemini-api/docs/thought-signatures"
_COSTS_QUALITY = "Google's stand-in for a signature costs quality, so"


class Spot(NamedTuple):
    """Where a fault is. `words` go on from the place, and `target` is what its mend needs."""

    place: str
    words: str
    target: Any = None


class Fault(NamedTuple):
    """One kind of fault. `change` says what to do in the application."""

    name: str
    find: Callable[[RequestDraft], Iterator[Spot]]
    mend: Callable[[RequestDraft, list[Any]], None] | None  # given the targets of all its spots
    change: str
    sources: Sequence[str]
    can_be_silent: bool = False  # Gemini may answer it with HTTP 200, and a useless turn


def _named(holder: Json) -> str:
    """A tool's name for a note. A model may have made it up, and an alias would disguise that."""
    name = str(holder.get("name"))
    return quoted("*" if name.endswith("_") else as_much_as_a_name(name, ()))


def _call(part: Json) -> Json:
    call: Json = get(part, "functionCall")
    return call


def _is_gemini_3(draft: RequestDraft, or_said: str) -> bool:
    return bool(_FROM_GEMINI_3.search(draft.resource)) or or_said in draft.rejection.lower()


def _tool_roles(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        if content.role in ("tool", "function"):
            yield Spot(content.place, f"has the role {quoted(content.role)}", content)


def _as_the_users(draft: RequestDraft, contents: list[Content]) -> None:
    for content in contents:
        content.role = "user"


def _is_empty(part: Json) -> bool:
    return all(value in (None, "") for key, value in part.items() if key != "thought")


def _has_empty_end(draft: RequestDraft) -> bool:
    """Whether the user's last message is empty. Without it, the model would go on from its own."""
    last = list(draft.runs())[-1:]
    parts = (part for run in last for content in run for part in content.parts)
    return any(not run[0].is_the_models for run in last) and all(map(_is_empty, parts))


def _empty_parts(draft: RequestDraft) -> Iterator[Spot]:
    if all(_is_empty(part) for content in draft.contents for part in content.parts):
        return  # nothing would be left
    for content in draft.contents[: -1 if _has_empty_end(draft) else None]:
        if not content.parts or any(map(_is_empty, content.parts)):
            words = "has an empty part" if content.parts else "has no parts"
            yield Spot(content.place, words, content)


def _leave_out(draft: RequestDraft, contents: list[Content]) -> None:
    for content in contents:
        content.parts = [part for part in content.parts if not _is_empty(part)]
    emptied = {content for content in contents if not content.parts}
    draft.contents = [content for content in draft.contents if content not in emptied]


def _split_turns(draft: RequestDraft) -> Iterator[Spot]:
    for before, run in itertools.pairwise([[], *draft.runs()]):
        answering = [index for index, content in enumerate(run) if content.results]
        if run[1:] and run[0].is_the_models and any(content.calls for content in run):
            yield Spot(run[1].place, "goes on with a turn of the model's that has a call", run)
        elif any(answering) and any(content.calls for content in before):
            words = "has a result, and is not the first content after the calls"
            yield Spot(run[answering[-1]].place, words, run[: answering[-1] + 1])


def _join(draft: RequestDraft, runs: list[list[Content]]) -> None:
    for first, *rest in runs:
        first.parts += (part for content in rest for part in content.parts)
    joined = {content for run in runs for content in run[1:]}
    draft.contents = [content for content in draft.contents if content not in joined]


def _unpaired_results(draft: RequestDraft) -> Iterator[Spot]:
    for asking, answering in draft.rounds():
        if asking and answering:
            for result, call in _pairs([*map(_call, asking.calls)], answering.results):
                if lacking := [k for k in ("name", "id") if call.get(k) and not result.get(k)]:
                    words = f"has a result for {_named(call)} with no {' or '.join(lacking)}"
                    yield Spot(answering.place, words, (result, call))


def _pairs(calls: list[Json], results: list[Json]) -> Iterator[tuple[Json, Json]]:
    """Each result that only one call fits: by its id, or else its name, or as the last one left."""
    for key in ("id", "name", None):
        by_key = defaultdict[str, tuple[list[Json], list[Json]]](lambda: ([], []))
        for side, holders in enumerate((calls, results)):
            for holder in holders:
                if key is None or holder.get(key):
                    by_key[str(key and holder[key])][side].append(holder)
        pairs = [(r[0], c[0]) for c, r in by_key.values() if len(c) == len(r) == 1]
        yield from (pair for pair in pairs if _agree(*pair))
        paired = {id(holder) for pair in pairs for holder in pair}
        calls, results = ([h for h in side if id(h) not in paired] for side in (calls, results))


def _agree(result: Json, call: Json) -> bool:
    return all(result.get(k) in (None, "", call.get(k) or result.get(k)) for k in ("name", "id"))


def _pair(draft: RequestDraft, pairs: list[tuple[Json, Json]]) -> None:
    for result, call in pairs:
        result.update({key: call[key] for key in ("name", "id") if call.get(key)})


def _is_result(part: Json) -> bool:
    return isinstance(get(part, "functionResponse"), dict)


def _parts_after_results(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        kinds = list(map(_is_result, content.parts))
        if True in kinds and not all(kinds[kinds.index(True) :]):
            yield Spot(content.place, "has text or media after a result", content)


def _set_apart(draft: RequestDraft, contents: list[Content]) -> None:
    """Media that follows a result goes into it if it can, and all else into a content of its own.

    Media that follows a text may be the user's, and stays with that text.
    """
    later = {content: Content(content.place, "user", []) for content in contents}
    for content, rest in later.items():
        parts, content.parts, result = content.parts, [], None
        for is_result, run in itertools.groupby(parts, _is_result):
            group = list(run)
            if is_result or result is None:
                content.parts += group
                result = get(group[-1], "functionResponse") if is_result else None
                continue
            media = list(itertools.takewhile(lambda p: fits_in_a_result(p, draft.resource), group))
            if media:
                result["parts"] = [*each(result, "parts"), *media]
            rest.parts += group[len(media) :]
    earlier, draft.contents = draft.contents, []
    for content in earlier:
        has_rest = content in later and later[content].parts
        draft.contents += [content, later[content]] if has_rest else [content]


def _references(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents if _is_gemini_3(draft, "display_name") else ():
        for result in content.results:
            media = each(result, "parts", "inlineData") + each(result, "parts", "fileData")
            names = [name for medium in media if (name := get(medium, "displayName"))]
            objects = objects_in(result.get("response"))
            if any("$ref" in inner and inner["$ref"] not in names for inner in objects):
                yield Spot(content.place, f"has `$ref` in its result for {_named(result)}", result)


def _as_text(draft: RequestDraft, results: list[Json]) -> None:
    for result in results:
        result["response"] = {"output": json.dumps(result["response"], ensure_ascii=False)}


def _opening_calls(draft: RequestDraft) -> Iterator[Spot]:
    for first in draft.contents[: not draft.is_partial]:
        for part in first.calls[:1]:
            words = f"has a call to {_named(_call(part))} that follows no message of the user's"
            yield Spot(first.place, words)


def _open(draft: RequestDraft, targets: list[None]) -> None:
    draft.contents.insert(0, Content(draft.contents[0].place, "user", [{"text": _OPENING}]))


def _refused_signatures(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        for part in content.parts:
            signature = get(part, "thoughtSignature")
            if signature != SIGNATURE_STAND_IN and str(signature) in draft.refused_signatures:
                yield Spot(
                    content.place, "has a thought signature that may not be valid here", part
                )


def _unsigned_calls(draft: RequestDraft) -> Iterator[Spot]:
    """Gemini checks the first call of each step, in the steps since the user last spoke."""
    present: list[Content] = []
    for content in draft.contents if _is_gemini_3(draft, "signature") else ():
        if content.is_the_models or content.results:
            present.append(content)
        else:
            present.clear()
    for content in present:
        for part in content.calls[:1]:
            if not get(part, "thoughtSignature"):
                words = f"has a call to {_named(_call(part))} with no thought signature"
                yield Spot(content.place, words, part)


def _sign(draft: RequestDraft, parts: list[Json]) -> None:
    for part in parts:
        for key in spellings("thoughtSignature"):
            part.pop(key, None)
        if get(part, "functionCall"):
            part["thoughtSignature"] = SIGNATURE_STAND_IN
    _leave_out(draft, [each for each in draft.contents[:-1] if any(map(_is_empty, each.parts))])


_FLAG = "includeServerSideToolInvocations"


def _builtins_beside_functions(draft: RequestDraft) -> Iterator[Spot]:
    is_asked = any(spelling in draft.rejection for spelling in spellings(_FLAG))
    kinds = {key in GROUP_KEYS for tool in each(draft.request, "tools") for key in tool}
    if is_asked and len(kinds) == 2 and not get(draft.request, "toolConfig", _FLAG):
        yield Spot("tools", "has built-in tools beside functions")


def _set_the_flag(draft: RequestDraft, targets: list[None]) -> None:
    settings: Json = next(iter(each(draft.request, "toolConfig")), {})
    settings = {**without(settings, _FLAG), _FLAG: True}
    draft.request = {**without(draft.request, "toolConfig"), "toolConfig": settings}


def _unanswered_calls(draft: RequestDraft) -> Iterator[Spot]:
    for asking, answering in draft.rounds():
        calls = [_call(part) for part in asking.calls] if asking else []
        results = answering.results if answering else []
        asked, given = (Counter(str(e.get("name")) for e in side) for side in (calls, results))
        is_named = all(result.get("name") not in (None, "", "*") for result in results)
        if asking and (len(calls) != len(results) or (is_named and asked != given)):
            words = f"has {counted(len(calls), 'call')}, and is followed by "
            words += f"{counted(len(results), 'response')}; they differ for "
            yield Spot(
                asking.place, words + _named({"name": min((asked - given) or (given - asked))})
            )


def _stray_results(draft: RequestDraft) -> Iterator[Spot]:
    for asking, answering in draft.rounds():
        if answering and not (asking or (draft.is_partial and answering is draft.contents[0])):
            words = f"has a response for {_named(answering.results[0])} that follows no call"
            yield Spot(answering.place, words)


def _unidentified_results(draft: RequestDraft) -> Iterator[Spot]:
    for asking, answering in draft.rounds():
        if answering:
            ids = {str(_call(part).get("id") or "") for part in asking.calls} if asking else set()
            for result in answering.results:
                own = str(result.get("id") or "")
                if draft.is_interaction and not own:
                    yield Spot(answering.place, "is a result with no `call_id`")
                elif not result.get("name") or (any(ids) and own not in ids):
                    yield Spot(answering.place, "has a result without its call's name or id")


def _shared_ids(draft: RequestDraft) -> Iterator[Spot]:
    places: dict[str, str] = {}
    for content in draft.contents:
        for call_id in (str(_call(part)["id"]) for part in content.calls if _call(part).get("id")):
            if call_id in places:
                yield Spot(content.place, f"has a call with the id of one in {places[call_id]}")
            places[call_id] = content.place


def _assistant_roles(draft: RequestDraft) -> Iterator[Spot]:
    for content in draft.contents:
        if content.role == "assistant":
            yield Spot(content.place, 'has the role "assistant"')


def _empty_end(draft: RequestDraft) -> Iterator[Spot]:
    if _has_empty_end(draft):
        yield Spot(draft.contents[-1].place, "is the last message, and is empty")


def _models_end(draft: RequestDraft) -> Iterator[Spot]:
    for last in draft.contents[-1:] if _is_gemini_3(draft, "model turn") else ():
        if last.is_the_models and not last.calls:
            yield Spot(last.place, "is the model's, and ends the history")


UNPAIRED_RESULT = Fault(
    "unpaired-result",
    _unpaired_results,
    _pair,
    "Give each result the name and the id of its call.",
    [
        "https://ai.google.dev/gemini-api/docs/whats-new-gemini-3.5",
        github("langflow-ai/langflow/issues/8212"),
    ],
    can_be_silent=True,
)
FAULTS = (
    Fault(
        "tool-role",
        _tool_roles,
        _as_the_users,
        'Send results with the role "user".',
        [github("genkit-ai/genkit/pull/5780")],
    ),
    Fault(
        "empty-content",
        _empty_parts,
        _leave_out,
        "Leave empty contents and texts out of the history.",
        [github("envoyproxy/ai-gateway/pull/2686"), github("janhq/jan/issues/5741")],
    ),
    Fault(
        "split-turn",
        _split_turns,
        _join,
        "Keep a turn's text and calls in one content, and all their results in the next.",
        [github("docker/docker-agent/issues/2959"), github("pydantic/pydantic-ai/issues/3692")],
    ),
    UNPAIRED_RESULT,
    Fault(
        "part-after-result",
        _parts_after_results,
        _set_apart,
        "Put text into a content of its own, and media inside the result.",
        [github("google/oss-rebuild/pull/1559"), github("MoonshotAI/kimi-code/issues/3274")],
    ),
    Fault(
        "ref-in-result",
        _references,
        _as_text,
        "Gemini 3 takes that key to point at media, so return such a result as JSON text.",
        [github("vercel/ai/issues/14369")],
    ),
    Fault(
        "opening-call",
        _opening_calls,
        _open,
        "When you trim the history, begin it with one.",
        [github("pydantic/pydantic-ai/issues/3692")],
    ),
    Fault(
        "refused-signature",
        _refused_signatures,
        _sign,
        f"{_COSTS_QUALITY} keep a conversation on one model and back end, and store signatures "
        "as bytes.",
        [_SIGNATURES],
    ),
    Fault(
        "unsigned-call",
        _unsigned_calls,
        _sign,
        f"{_COSTS_QUALITY} store the model's content whole, and send it back as it came.",
        [_SIGNATURES, github("langchain-ai/langchain-google/issues/1570")],
    ),
    Fault(
        "builtins-beside-functions",
        _builtins_beside_functions,
        _set_the_flag,
        "Set tool_config.include_server_side_tool_invocations, and send the model's content back "
        "whole.",
        [github("AstrBotDevs/AstrBot/issues/9937")],
    ),
    # To mend any of these would drop something, make up a result, or change the meaning.
    Fault(
        "unanswered-call",
        _unanswered_calls,
        None,
        "Answer every call exactly once, in the next content.",
        [github("microsoft/vscode/issues/299295")],
        can_be_silent=True,
    ),
    Fault(
        "stray-result",
        _stray_results,
        None,
        "Keep each call together with its response when you trim or filter the history.",
        [
            github("google-gemini/gemini-cli/issues/26956"),
            github("AstrBotDevs/AstrBot/issues/8773"),
        ],
        can_be_silent=True,
    ),
    UNPAIRED_RESULT._replace(name="unidentified-result", find=_unidentified_results, mend=None),
    Fault("shared-id", _shared_ids, None, "Give each call an id of its own.", []),
    Fault("assistant-role", _assistant_roles, None, 'Gemini calls that role "model".', []),
    Fault("empty-message", _empty_end, None, "Send a message with some text.", []),
    Fault(
        "ends-with-model",
        _models_end,
        None,
        "From Gemini 3.6 on, the last content must be the user's.",
        [github("pipecat-ai/pipecat/pull/5821")],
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


def examine(draft: RequestDraft, faults: Sequence[Fault] = FAULTS) -> list[Found]:
    """The faults of a draft, which is left with all those mended that can be."""
    found = []
    for fault in faults:
        if spots := list(fault.find(draft)):
            found.append(Found(fault, spots))
            if fault.mend:
                fault.mend(draft, [spot.target for spot in spots])
    return found


def causes_of_silence(request: Any, resource: str) -> list[Found]:
    return [each for each in examine(RequestDraft(request, resource)) if each.fault.can_be_silent]
