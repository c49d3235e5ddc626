"""Finds and mends the faults in how a history's results answer its calls.

They all read one `Pairing` of each round. What it leaves over gets a counterpart.
"""

import itertools
from collections import deque
from collections.abc import Iterator

from safetools._base.fields import Json, get
from safetools._guard.refused import contents
from safetools._guard.refused.draft import Content, RequestDraft, Round, Spot, is_empty, named

NO_RESULT = (
    "No result was recorded for this call. The tool may or may not have run, so check before "
    "calling it again."
)
_NO_NAME = "unknown_tool"


def split_turns(draft: RequestDraft) -> Iterator[Spot]:
    for one in draft.rounds:
        if one.calls and one.asking[1:]:
            yield Spot(
                one.asking[1].place, "goes on with a turn of the model's that has a call", one
            )
        elif (count := _contents_with_answers(one)) > 1:
            words = "has a result, and is not the first content after the calls"
            yield Spot(one.answering[count - 1].place, words, one)


def _contents_with_answers(one: Round) -> int:
    """How many contents follow the calls, up to the last that answers one of them."""
    paired = {id(result) for result, _ in one.pairing.pairs}
    numbered = enumerate(one.answering, 1)
    return max((n for n, c in numbered if not paired.isdisjoint(map(id, c.results))), default=0)


def join(draft: RequestDraft, rounds: list[Round]) -> None:
    for one in rounds:
        _join(one.asking, len(one.asking))
        _join(one.answering, _contents_with_answers(one))


def _join(run: list[Content], count: int) -> None:
    """Make one content of the first `count`."""
    for content in run[1:count]:
        run[0].parts += content.parts
    del run[1:count]


def unpaired_results(draft: RequestDraft) -> Iterator[Spot]:
    for one in draft.rounds:
        for result, call in one.pairing.pairs:
            lacks = {
                "name": not call.get("name") or result.get("name") != call["name"],
                "id": call.get("id") and not result.get("id"),
            }
            if keys := [key for key in lacks if lacks[key]]:
                words = f"has a result for {named(call)} without that call's {' or '.join(keys)}"
                yield Spot((one.answering or one.asking)[0].place, words, (result, call))


def name_after_calls(draft: RequestDraft, pairs: list[tuple[Json, Json]]) -> None:
    for result, call in pairs:
        call["name"] = call.get("name") or result.get("name") or _NO_NAME
        result.update(_name_and_id(call))


def _name_and_id(holder: Json) -> Json:
    return {key: holder[key] for key in ("name", "id") if holder.get(key)}


def unanswered_calls(draft: RequestDraft) -> Iterator[Spot]:
    """The calls with no result, where the history goes on after them."""
    for one in draft.rounds:
        if one.pairing.unanswered and one.answering:
            call = one.pairing.unanswered[0]
            content = next(c for c in one.asking if id(call) in map(id, c.calls))
            yield Spot(content.place, f"has a call to {named(call)} that has no result", one)


def answer_with_errors(draft: RequestDraft, rounds: list[Round]) -> None:
    """The results keep the order of their calls, by which Gemini pairs those that have no id."""
    for one in rounds:
        if not (_contents_with_answers(one) or one.answering[0].is_empty):
            one.answering.insert(0, Content(one.answering[0].place, "user", []))
        places = {id(call): place for place, call in enumerate(one.calls)}
        places |= {id(result): places[id(call)] for result, call in one.pairing.pairs}
        waiting, parts = deque(one.pairing.unanswered), []
        for part in itertools.filterfalse(is_empty, one.answering[0].parts):
            place = places.get(id(get(part, "functionResponse")), -1)
            while waiting and places[id(waiting[0])] < place:
                parts.append(_error_for(waiting.popleft()))
            parts.append(part)
        one.answering[0].parts = [*parts, *map(_error_for, waiting)]


def _error_for(call: Json) -> Json:
    call["name"] = call.get("name") or _NO_NAME
    return {"functionResponse": {**_name_and_id(call), "response": {"error": NO_RESULT}}}


def stray_results(draft: RequestDraft) -> Iterator[Spot]:
    """The results with no call, unless the server holds the turn before them."""
    for one in draft.rounds:
        strays = set(map(id, one.pairing.strays))
        for content in one.answering if strays and (one.asking or not draft.is_partial) else ():
            if own := [result for result in content.results if id(result) in strays]:
                words = f"has a result for {named(own[0])} that follows no call"
                yield Spot(content.place, words, (content, own))


def put_calls_before(draft: RequestDraft, targets: list[tuple[Content, list[Json]]]) -> None:
    """The new calls get a message before them and a signature, where they need those."""
    strays, mended, made = dict(targets), list[Content](), list[Json]()
    for content in draft.contents:
        if content in strays:
            turn: list[Content] = []
            while mended and mended[-1].is_the_models:
                turn.append(mended.pop())
            asking = Content(content.place, "model", [p for c in turn[::-1] for p in c.parts])
            made += _add_calls(asking, content.results, strays[content])
            mended.append(asking)
        mended.append(content)
    opens_anew = not draft.rounds[0].calls
    draft.contents = mended
    if opens_anew and draft.rounds[0].calls and not draft.is_partial:
        contents.put_a_message_first(draft, [])
    new = set(map(id, made))
    unsigned = contents.unsigned_calls(draft) if contents.is_gemini_3(draft) else ()
    for part in (spot.target for spot in unsigned if id(spot.target) in new):
        part["thoughtSignature"] = contents.SIGNATURE_STAND_IN


def _add_calls(asking: Content, results: list[Json], strays: list[Json]) -> list[Json]:
    """Give each stray result a call with no arguments, at its own place among the calls."""
    taken = {str(call.get("id")) for call in asking.calls}
    made = {id(result): _call_for(result, taken) for result in strays}
    ahead, parts, calls = deque(map(id, results)), [], set(map(id, asking.call_parts))
    for part in asking.parts:
        while id(part) in calls and ahead and (result := ahead.popleft()) in made:
            parts.append(made[result])
        parts.append(part)
    asking.parts = [*parts, *(made[result] for result in ahead if result in made)]
    return list(made.values())


def _call_for(result: Json, taken: set[str]) -> Json:
    """A second result for one call gives up its id, since two calls of a turn cannot share one."""
    result["name"] = result.get("name") or _NO_NAME
    if str(result.get("id")) in taken:
        result.pop("id", None)
    taken.add(str(result.get("id")))
    return {"functionCall": {**_name_and_id(result), "args": {}}}


def ids(draft: RequestDraft) -> Iterator[Spot]:
    for one in draft.rounds:
        for content in (*one.asking, *one.answering):
            if any("id" in holder for holder in (*content.calls, *content.results)):
                yield Spot(content.place, "has a call or a result with an id", one)
                break


def leave_ids_out(draft: RequestDraft, rounds: list[Round]) -> None:
    """Results for one tool are first put into the order of their calls, as only that pairs them."""
    for one in rounds:
        results = {id(call): result for result, call in one.pairing.pairs}
        in_order = [dict(results[id(call)]) for call in one.calls if id(call) in results]
        if len({str(result.get("name")) for result in in_order}) < len(in_order):
            paired = set(map(id, results.values()))
            slots = (r for c in (*one.asking, *one.answering) for r in c.results if id(r) in paired)
            for slot, result in zip(slots, in_order, strict=True):
                slot.clear()
                slot.update(result)
        for content in (*one.asking, *one.answering):
            for holder in (*content.calls, *content.results):
                holder.pop("id", None)


def unidentified_results(draft: RequestDraft) -> Iterator[Spot]:
    key, words = (
        ("id", "is a result with no `call_id`")
        if draft.is_interaction
        else ("name", "has a result with no name")
    )
    for content in draft.contents:
        if not all(result.get(key) for result in content.results):
            yield Spot(content.place, words)


def shared_ids(draft: RequestDraft) -> Iterator[Spot]:
    """Calls of one turn with one id. Gemini itself uses an id again in a later turn."""
    for one in draft.rounds:
        given = [str(call["id"]) for call in one.calls if call.get("id")]
        if len(set(given)) < len(given):
            yield Spot(one.asking[0].place, "has two calls with one id")
