"""A retry can only help: what it says, when it counts, and what stands if it does not."""

import contextvars
import json
import pickle
import time

import pytest
from google import genai
from google.genai import errors

from safetools import GuardedClient, MalformedCallError, Toolbox, TranslationError
from safetools.testing import Call, Collapse, Failure

from support import (
    Scripted,
    ask,
    call,
    chunk,
    config,
    events,
    follows_streamed_calls,
    httpx,
    mock_options,
    needs_interactions,
    obj,
    posts,
    results,
    sse,
    sync,
    tool,
)

MAIL = tool(obj("to_addr", required=["to_addr"]), "mail")
REQUEST = {"model": "gemini-3.8-flash", "contents": "go", "config": config(MAIL)}
FUNCTION = {"type": "function", "name": "mail", "parameters": MAIL["parameters_json_schema"]}
INTERACTION = {"model": "m", "input": "go", "tools": [FUNCTION]}
GOOD, MANGLED = Call("mail", {"to_addr": "bo"}), Call("mail", {"toAddr": "bo"})
PAY, EMPTY = Call("pay", {"amount": 5}), Collapse("empty")
MALFORMED = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}
streams = pytest.mark.parametrize("stream", [False, True])


def part(scripted, **more):
    return {"functionCall": {"name": scripted.name, "args": scripted.args}, **more}


def answers(send, stream, /, **request):
    return list(getattr(*send)(**request)) if stream else [getattr(*send)(**request)]


def generate(client, stream, **request):
    method = "generate_content_stream" if stream else "generate_content"
    return answers((client.models, method), stream, **REQUEST | request)


def dumped(models):
    return str([each.model_dump() for each in models])


def calls_in(responses):
    return [Call(each.name, each.args) for r in responses for each in r.function_calls or ()]


def text_of(responses):
    parts = (p for r in responses for c in r.candidates or () if c.content for p in c.content.parts)
    return "".join(each.text or "" for each in parts if not each.thought)


class Payments:
    """A chat with automatic calling, whose first turn pays."""

    def __init__(self, gemini, stream, *script):
        if stream and not follows_streamed_calls():
            pytest.skip("this google-genai's automatic calling loses streamed calls by itself")
        self.paid, self.stream = [], stream

        def pay(amount: int, currency: str = "EUR", note: str = "") -> str:
            self.paid.append(amount)
            return "receipt"

        gemini.script(*script)
        self.chat = gemini.guarded().chats.create(model="gemini-3.8-flash", config={"tools": [pay]})

    def say(self, message="go"):
        method = "send_message_stream" if self.stream else "send_message"
        return answers((self.chat, method), self.stream, message=message)

    @property
    def history(self):
        """The kind of each part that the chat will send."""
        parts = (part for each in self.chat.get_history(curated=True) for part in each.parts)
        kinds = (
            next(iter(each.model_dump(exclude_none=True))) for each in parts if each.text != ""
        )
        return [kind.removeprefix("function_") for kind in kinds]


# What a retry says


def told(request):
    """What the model has been told beyond the prompt."""
    history = request.body.get("contents") or request.body["input"]
    return "" if isinstance(history, str) else json.dumps(history[1:])


@pytest.mark.parametrize("api", ["generate", "generate stream", "create", "create stream"])
@pytest.mark.parametrize(
    ("mistake", "words", "attempts"),
    [
        (Collapse("malformed"), "could not be parsed", 3),
        (EMPTY, "was empty", 3),
        (Collapse("leaked"), "default_api.mail(...)", 2),
        (MANGLED, r"did you mean \"to_addr\"", 2),
        (Call("mial"), r"did you mean \"mail\"", 2),
    ],
)
@pytest.mark.parametrize("settings", [{}, {"temperature": 0}, {"seed": 1}])
def test_a_model_that_errs_until_it_is_told_is_won_back(
    gemini, api, mistake, words, attempts, settings
):
    gemini.script(*[lambda request: GOOD if words in told(request) else mistake] * 3)
    client, stream = gemini.guarded(), "stream" in api
    if "generate" in api:
        assert calls_in(generate(client, stream, config=config(MAIL, **settings))) == [GOOD]
    else:
        request = {**INTERACTION, "stream": stream, "generation_config": settings}
        text = str(answers((client.interactions, "create"), stream, **request))
        assert "requires_action" in text and "toAddr" not in text and "mial" not in text
    first, *retries = posts(gemini)
    assert 1 + len(retries) == (2 if settings else attempts)
    assert (retries[0] == first) == (len(retries) == 2)


def test_the_correction_is_the_toolboxs_own_and_answers_every_call(gemini):
    toolbox = Toolbox(MAIL)
    toolbox.fallback(lambda tool, args: "sent")
    wrong = [MANGLED, Call("mial")]
    gemini.script([GOOD, *wrong], GOOD)
    chat = gemini.guarded().chats.create(model="m", config=config(MAIL))
    chat.send_message("go")
    _, shown, answered = gemini.requests[-1].body["contents"]
    beside, *errors_ = (each["functionResponse"] for each in answered["parts"])
    own = results(toolbox.respond([call(each.name, each.args) for each in wrong]))
    assert [each["response"] for each in errors_] == own
    assert "Make it again" in beside["response"]["error"]
    assert [each["id"] for each in (beside, *errors_)] == ["call-0", "call-1", "call-2"]
    assert shown["parts"][0]["thoughtSignature"]
    assert len(chat.get_history()) == 2 and "toAddr" not in dumped(chat.get_history())


def test_a_cut_off_stream_is_sent_again_as_it_was(gemini):
    gemini.script(Collapse("cut-off"), Collapse("cut-off"), GOOD)
    assert calls_in(generate(gemini.guarded(), True)) == [GOOD]
    assert posts(gemini) == posts(gemini)[:1] * 3


# The first answer stands


@streams
@pytest.mark.parametrize(
    "then",
    [
        [Failure(429)],
        [[chunk(part(GOOD)), {"error": {"code": 503}}]],
        [[chunk("Hi.", finishReason="STOP"), {"error": {"code": 503}}]],
        [
            {
                "candidates": [
                    *MALFORMED["candidates"],
                    *chunk("Hi.", finishReason="STOP")["candidates"],
                ]
            }
        ],
        [EMPTY, Collapse("leaked")],
        [Collapse("blocked")],
        [Collapse("stopped")],
        [chunk(part(GOOD), finishReason="CONTINUATION", continuationToken="AAAA")],
    ],
    ids=range(8),
)
def test_whatever_goes_wrong_with_a_retry_the_first_answer_stands(gemini, logs, stream, then):
    gemini.script(
        MALFORMED, *(each[-1] if isinstance(each, list) and not stream else each for each in then)
    )
    (response,) = generate(gemini.guarded(), stream)
    assert response.candidates[0].finish_reason == "MALFORMED_FUNCTION_CALL"
    assert not response.function_calls and len(gemini.requests) == 1 + len(then)
    assert [event["kind"] for event in events(logs, "malformed_call")] == ["malformed"]


def test_a_retry_that_cannot_be_translated_is_given_up(gemini):
    gemini.script(MALFORMED, Call("t", {"in": "a", "in_": "b"}))
    assert not ask(gemini.guarded(auto_rename=True), tool(obj("in"))).function_calls


@streams
@pytest.mark.parametrize("loss", [Collapse("leaked"), Call("pay", {"amont": 5}), Call("refund")])
def test_a_chat_goes_on_with_its_result_after_a_turn_that_stays_lost(gemini, stream, loss):
    payments = Payments(gemini, stream, PAY, *[loss] * 3, "Paid.")
    payments.say()
    assert text_of(payments.say("Well?")) == "Paid."
    assert payments.paid == [5]
    assert payments.history == ["text", "call", "response", "text", "text", "text"]


@pytest.mark.parametrize(
    "first",
    [
        [chunk(part(PAY)), MALFORMED],
        [chunk(part(PAY)), chunk(part(Call("pay", {"amont": 5}))), chunk(finishReason="STOP")],
        [chunk(part(PAY)), {"usageMetadata": {}}, MALFORMED],
    ],
    ids=["malformed", "mangled", "bare"],
)
def test_a_stream_that_goes_wrong_after_a_good_call_ends_its_turn(gemini, first):
    payments = Payments(gemini, True, first, "Paid.")
    assert text_of(payments.say()).endswith("Paid.")
    assert (payments.paid, len(gemini.requests)) == ([5], 2)
    assert [each for each in payments.history if each != "text"] == ["call", "response"]


@pytest.mark.parametrize(
    "first",
    [
        [chunk("Let me check."), MALFORMED],
        [chunk("Let me "), {"usageMetadata": {}}, chunk("check.", part(Call("refund")))],
        [chunk("Let me "), chunk("check.", finishReason="MALFORMED_FUNCTION_CALL")],
    ],
)
def test_a_call_is_won_back_after_text_which_comes_once(gemini, first):
    payments = Payments(gemini, True, first, ["Let me check.", PAY], "Paid.")
    assert (text_of(payments.say()), payments.paid) == ("Let me check.Paid.", [5])
    assert payments.history[-3:] == ["call", "response", "text"]


def test_after_text_a_retry_counts_only_if_it_calls(gemini):
    gemini.script([chunk("Let me check."), MALFORMED], "No need.")
    responses = generate(gemini.guarded(), True)
    assert text_of(responses) == "Let me check."
    assert responses[-1].candidates[0].finish_reason == "MALFORMED_FUNCTION_CALL"


def test_a_retry_that_ends_inside_its_second_call_is_not_taken(gemini):
    unfinished = {"functionCall": {"name": "mail", "willContinue": True}}
    gemini.script([MALFORMED], [chunk(part(GOOD)), chunk(unfinished, finishReason="MAX_TOKENS")])
    assert not calls_in(generate(gemini.guarded(), True))
    assert len(gemini.requests) == 2


def test_where_a_call_is_required_the_retry_of_an_answer_says_so(gemini):
    gemini.script("No.", "No.", GOOD)
    required = {**config(MAIL), "tool_config": {"function_calling_config": {"mode": "ANY"}}}
    assert calls_in(generate(gemini.guarded(), False, config=required)) == [GOOD]
    assert "one is required" in told(gemini.requests[-1])


@pytest.mark.parametrize("bare", [{"usageMetadata": {"totalTokenCount": 1}}, chunk()])
def test_a_chunk_with_no_parts_costs_a_chat_nothing_of_a_won_turn(gemini, bare):
    retry = [bare, chunk(part(PAY)), {"candidates": [{"finishReason": "STOP"}]}]
    payments = Payments(gemini, True, [bare, MALFORMED], retry, "Paid.")
    payments.say()
    assert payments.history == ["text", "call", "response", "text"]


@pytest.mark.parametrize("text", [[], [chunk("Paying.")]])
def test_no_result_is_kept_without_its_call_after_a_chunk_with_no_parts(gemini, text):
    first = [{"usageMetadata": {}}, *text, chunk(part(PAY)), MALFORMED]
    payments = Payments(gemini, True, first, "Paid.")
    payments.say()
    assert payments.history.count("call") == payments.history.count("response")


def test_a_stream_that_is_won_back_has_the_headers_of_its_retry():
    answers = [("first", MALFORMED), ("retry", chunk("Hi.", finishReason="STOP"))]

    def respond(request):
        name, answer = answers.pop(0)
        return httpx.Response(200, headers={name: "1"}, content=sse(answer))

    client = GuardedClient(api_key="k", http_options=mock_options(respond))
    (won,) = client.models.generate_content_stream(**REQUEST)
    assert won.sdk_http_response.headers.keys() & {"first", "retry"} == {"retry"}


# No tool runs twice


@pytest.mark.parametrize(
    ("again", "is_won"),
    [({"ids": [1], "currency": "EUR"}, False), ({"ids": [1, 2]}, True), ({"ids": [2]}, True)],
)
def test_a_default_that_is_spelt_out_deeper_down_makes_no_new_call(gemini, again, is_won):
    made = {"role": "model", "parts": [part(Call("mail", {"to_addr": {"ids": [1]}}))]}
    gemini.script(Collapse(), Call("mail", {"to_addr": again}))
    response = ask(gemini.guarded(), MAIL, contents=[MAILED[0], made, MAILED[2]])
    assert bool(response.function_calls) == is_won


@streams
@pytest.mark.parametrize(
    ("loss", "retry", "paid"),
    [
        (EMPTY, Call("pay", {"amount": 5, "currency": "EUR"}), [5]),
        (EMPTY, Call("pay", {"amount": 6}), [5]),
        (Collapse("leaked"), Call("default_api:pay", {"amount": 6}), [5]),
        (Collapse(), PAY, [5]),
        (Collapse(), Call("pay", {"amount": "5", "currency": "EUR"}), [5]),
        (Collapse(), Call("pay", {"amount": 5.0}), [5]),
        (Call("refund"), PAY, [5]),
        (Collapse(), Call("pay", {"amount": 6}), [5, 6]),
    ],
)
def test_a_retry_that_repeats_a_call_is_discarded(gemini, stream, loss, retry, paid):
    payments = Payments(gemini, stream, PAY, loss, retry, "Paid.")
    payments.say()
    assert payments.paid == paid


def user(*parts):
    return {"role": "user", "parts": list(parts)}


IMAGE = {"inline_data": {"mime_type": "image/png", "data": b"png"}}
MAILED = [
    user({"text": "go"}),
    {"role": "model", "parts": [{"function_call": {"name": "mail", "args": GOOD.args}}]},
    user({"function_response": {"name": "mail", "response": {}}}),
]


@pytest.mark.parametrize(
    ("later", "is_won"),
    [
        ([user(IMAGE)], False),
        ([user({"text": "The tool gave this file:"}, IMAGE)], False),
        ([{"role": "model", "parts": [{"text": "Sent."}]}, user({"text": "Again."})], True),
        ([{"role": "assistant", "parts": [{"text": "Sent."}]}, user({"text": "Again."})], True),
        ([{"role": role, "parts": [{"text": "Hm."}]} for role in ("model", "assistant")], False),
    ],
)
def test_what_follows_a_result_directly_is_not_the_user_speaking(gemini, later, is_won):
    gemini.script(Collapse(), GOOD)
    assert bool(ask(gemini.guarded(), MAIL, contents=MAILED + later).function_calls) == is_won


def test_a_result_whose_call_is_not_there_may_be_of_any_call_to_its_tool(gemini):
    gemini.script(Collapse(), GOOD)
    assert not ask(gemini.guarded(), MAIL, contents=MAILED[::2]).function_calls


def test_each_attempt_has_its_turn_even_one_that_is_discarded(gemini):
    turns = []
    gemini.script(EMPTY, GOOD)
    ask(gemini.guarded(on_turn=turns.append), MAIL, contents=MAILED)
    assert [(t.outcome, t.attempt, t.retried) for t in turns] == [
        ("empty", 1, True),
        ("called", 2, False),
    ]


@streams
@pytest.mark.parametrize(
    ("loss", "amount", "requests", "is_won"),
    [(EMPTY, 6, 3, False), (Collapse(), 5, 4, False), (Collapse(), 6, 4, True)],
)
def test_nor_does_one_run_twice_behind_an_earlier_id(
    gemini, stream, loss, amount, requests, is_won
):
    interactions = gemini.guarded().interactions
    tools = [FUNCTION, {"type": "function", "name": "pay", "parameters": obj("amount")}]
    gemini.script(PAY, GOOD, loss, Call("pay", {"amount": amount}))
    last = interactions.create(model="m", input="go", tools=tools)
    for is_streamed in (False, stream):
        result = {"type": "function_result", "call_id": last.steps[0].id, "result": "done"}
        request = {"input": [result], "previous_interaction_id": last.id, "stream": is_streamed}
        last = interactions.create(model="m", tools=tools, **request)
    assert ("requires_action" in str(list(last) if stream else last)) == is_won
    assert len(posts(gemini)) == requests


def test_silence_is_not_retried_where_a_cache_may_hold_what_has_run(gemini):
    gemini.script(EMPTY)
    ask(gemini.guarded(), contents=MAILED[1:], cached_content="cachedContents/1")
    assert len(gemini.requests) == 1


# A wrong call never reaches the application


@streams
@pytest.mark.parametrize(
    "args",
    [{"is_dry_run": True}, {"dry_rum": True}, {"args": {"dry_run": True}}, {"dryRun": True}],
)
def test_automatic_calling_does_not_run_a_default_in_place_of_a_wrong_key(gemini, stream, args):
    ran = []

    def purge(dry_run: bool = False) -> None:
        ran.append(dry_run)

    gemini.script(Call("purge", args), Call("purge", {"dry_run": True}), "Done.")
    generate(gemini.guarded(), stream, config={"tools": [purge]})
    assert ran == [True] and "not a declared property" in told(gemini.requests[1])


def test_a_key_that_is_declared_only_deeper_down_is_a_wrong_one(gemini):
    gemini.script(*[Call("t", {"dryRun": "yes"})] * 3)
    assert not ask(gemini.guarded(), tool(obj("dry_run", {"how": obj("dryRun")}))).function_calls


@streams
@pytest.mark.parametrize(
    ("calls", "reason"),
    [
        ([MANGLED], "MALFORMED_FUNCTION_CALL"),
        ([Call("mial")], "UNEXPECTED_TOOL_CALL"),
        ([MANGLED, GOOD, Call("mial")], "STOP"),
    ],
)
def test_one_sentence_stands_for_wrong_calls_and_good_ones_stay(gemini, stream, calls, reason):
    gemini.script(calls)
    responses = generate(gemini.guarded(retry_malformed=0), stream)
    assert text_of(responses).count(".") == 1 and "not made" in text_of(responses)
    assert responses[-1].candidates[0].finish_reason == reason
    parts = [p for r in responses for p in r.candidates[0].content.parts if p.function_call]
    assert calls_in(responses) == [GOOD] * (GOOD in calls)
    assert [each.thought_signature for each in parts] == [b"signature"] * (GOOD in calls)


@pytest.mark.parametrize(
    ("options", "arrives"),
    [
        ({"on_malformed": "log"}, True),
        ({"act_on": {"unexpected"}}, True),
        ({"observe": True}, True),
        ({"on_malformed": lambda error: None}, False),
    ],
)
def test_a_wrong_call_is_handed_on_only_if_that_is_asked_for(gemini, options, arrives):
    gemini.script(*[MANGLED] * 3)
    assert calls_in(generate(gemini.guarded(**options), False)) == [MANGLED] * arrives


def test_a_call_in_a_request_with_no_tools_is_unexpected(gemini):
    gemini.script(GOOD, "Hello.")
    assert ask(gemini.guarded()).text == "Hello."


def test_a_wrong_call_in_a_later_candidate_is_taken_out_too(gemini):
    both = [chunk(part(each), finishReason="STOP")["candidates"][0] for each in (GOOD, MANGLED)]
    gemini.script({"candidates": both})
    first, second = ask(gemini.guarded(), MAIL).candidates
    assert first.content.parts[0].function_call and "not made" in second.content.parts[0].text


PIECES = config(
    MAIL, tool_config={"function_calling_config": {"stream_function_call_arguments": 1}}
)


def test_a_call_that_is_streamed_in_pieces_is_corrected_too(gemini):
    gemini.script(MANGLED, GOOD)
    text = dumped(generate(gemini.guarded(vertexai=True), True, config=PIECES))
    assert "toAddr" not in text and text.count("$.to_addr") == 1
    assert "not a declared property" in told(gemini.requests[1])


@pytest.mark.parametrize(("path", "arrivals"), [("$.to_addr", [2, 2, 3, 4, 5]), ("$.cc", [5] * 5)])
def test_pieces_go_on_as_they_come_until_one_has_a_strange_key(path, arrivals):
    def pieces():
        paths = ({"partialArgs": [{"jsonPath": each}]} for each in (path, *["$.to_addr"] * 2))
        for piece in ({"name": "mail"}, *paths):
            sent.append(piece)
            yield chunk({"functionCall": piece | {"willContinue": True}})
        sent.append("the end")
        yield chunk({"functionCall": {}}, finishReason="STOP")

    sent = []
    settings = config(MAIL, http_options={"extra_body": {"toolConfig": PIECES["tool_config"]}})
    models = Scripted(pieces()).client().models
    stream = models.generate_content_stream(model="m", contents="go", config=settings)
    assert [len(sent) for _ in stream] == arrivals


def test_a_batch_has_no_wrong_call_however_often_it_is_fetched(gemini, logs):
    batches = gemini.guarded().batches
    gemini.script(MANGLED, GOOD)
    job = batches.create(model="m", src=[{"contents": "go", "config": config(MAIL)}] * 2)
    for _ in range(2):
        entries = batches.get(name=job.name).dest.inlined_responses
        assert calls_in(each.response for each in entries) == [GOOD]
    assert len(events(logs, "malformed_call")) == 1


@streams
def test_the_guard_answers_a_call_that_it_took_out_of_a_stored_interaction(gemini, stream):
    interactions = gemini.guarded(retry_malformed=0).interactions
    gemini.script([MANGLED, GOOD], "Sent.")
    created = answers((interactions, "create"), stream, **INTERACTION, stream=stream)
    name = created[0].interaction.id if stream else created[0].id
    for seen in (created, interactions.get(name), list(interactions.get(name, stream=True))):
        assert "call-0" not in str(seen) and "call-1" in str(seen) and "not made" in str(seen)
    result = {"type": "function_result", "call_id": "call-1", "result": "sent"}
    interactions.create(**INTERACTION | {"input": [result], "previous_interaction_id": name})
    sent = posts(gemini)[-1]["input"]
    assert [(step["call_id"], step.get("is_error")) for step in sent] == [
        ("call-0", True),
        ("call-1", None),
    ]


@pytest.mark.parametrize("wrong", [MANGLED, Call("mial")])
@sync
async def test_on_live_the_guard_answers_a_wrong_call_itself(gemini, logs, wrong):
    turns = []
    live = gemini.guarded(on_turn=turns.append).aio.live
    gemini.script(*[lambda frame: GOOD if "did you mean" in str(frame.body) else wrong] * 2)
    async with live.connect(model="m", config=config(MAIL)) as session:
        await session.send_realtime_input(text="go")
        (given,) = (await anext(session.receive())).tool_call.function_calls
    assert Call(given.name, given.args) == GOOD
    assert gemini.requests[-1].body["tool_response"]["functionResponses"][0]["id"] == "call-0"
    assert [(turn.is_lost, turn.attempt) for turn in turns] == [(True, 1), (False, 2)]
    assert (len(events(logs, "retried")), events(logs, "malformed_call")) == (1, [])


@sync
async def test_on_live_a_good_call_beside_it_arrives_and_the_loss_is_logged_once(gemini, logs):
    calls = [{"id": str(n), "name": c.name, "args": c.args} for n, c in enumerate([MANGLED, GOOD])]
    frames = [{"toolCall": {"functionCalls": calls}}, {"serverContent": {"turnComplete": True}}]
    gemini.script(frames, [{"serverContent": {}}])
    async with gemini.guarded().aio.live.connect(model="m", config=config(MAIL)) as session:
        await session.send_realtime_input(text="go")
        called, _ = [message async for message in session.receive()]
    assert [each.id for each in called.tool_call.function_calls] == ["1"]
    assert len(events(logs, "malformed_call")) == len(events(logs, "altered_key")) == 1


@sync
async def test_on_live_a_model_that_is_never_corrected_does_not_loop_for_ever(gemini):
    gemini.script(*[MANGLED] * 30)
    async with gemini.guarded().aio.live.connect(model="m", config=config(MAIL)) as session:
        await session.send_realtime_input(text="go")
        (message,) = [message async for message in session.receive()]
    assert message.server_content.turn_complete
    assert sum("tool_response" in request.body for request in gemini.requests) == 10


def test_on_an_interactions_socket_too():
    from safetools._guard.live import Conversation

    conversation = Conversation(GuardedClient(api_key="k")._guard)
    conversation.outgoing(json.dumps({"event_type": "interaction.update", "tools": [FUNCTION]}))
    event = {
        "event_type": "function_call",
        "call_id": "c",
        "name": "mail",
        "arguments": MANGLED.args,
    }
    frame, answer = conversation.incoming(json.dumps(event))
    (result,) = json.loads(answer)["events"]
    assert (frame, result["event_type"], result["call_id"]) == (None, "function_result", "c")


# The cost


@streams
@pytest.mark.parametrize("last", [chunk(part(GOOD), finishReason="STOP"), MALFORMED])
def test_the_usage_is_that_of_all_attempts(gemini, stream, last):
    details = [{"modality": "TEXT", "tokenCount": 90}]
    usage = {"usageMetadata": {"totalTokenCount": 100, "promptTokensDetails": details}}
    gemini.script(MALFORMED | usage, MALFORMED | usage, last | usage)
    seen = generate(gemini.guarded(), stream)[-1].usage_metadata
    assert (seen.total_token_count, [d.token_count for d in seen.prompt_tokens_details]) == (
        300,
        [270],
    )


def test_also_where_all_of_a_cut_off_stream_has_been_handed_on(gemini):
    thought = chunk({"text": "Hm.", "thought": True}) | {"usageMetadata": {"totalTokenCount": 100}}
    gemini.script(*[[thought]] * 3)
    assert generate(gemini.guarded(), True)[-1].usage_metadata.total_token_count == 300


@streams
@pytest.mark.parametrize(("last", "kept"), [(GOOD, 2), (EMPTY, 0)])
def test_interactions_that_the_caller_never_sees_are_paid_for_and_deleted(
    gemini, stream, last, kept
):
    turns = []
    interactions = gemini.guarded(on_turn=turns.append).interactions
    gemini.script(EMPTY, EMPTY, last)
    seen = answers((interactions, "create"), stream, **INTERACTION, stream=stream)[-1]
    seen = seen.interaction if stream else seen
    assert seen.usage.total_tokens == sum(turn.tokens for turn in turns)
    deleted = [each.path.rpartition("/")[2] for each in gemini.requests if each.method == "DELETE"]
    names = [turn.response_id for turn in turns]
    assert (seen.id, deleted) == (names.pop(kept), names)


@needs_interactions
def test_a_deletion_that_fails_fails_no_request_and_none_is_made_without_store():
    def handle(request):
        seen.append(request.method)
        if request.method == "DELETE":
            raise httpx.ConnectError("no")
        return httpx.Response(200, json={"id": f"i{len(seen)}", "status": "completed"})

    for store, methods in ((True, ["POST", "POST", "DELETE"]), (False, ["POST", "POST"])):
        seen = []
        client = GuardedClient(api_key="k", http_options=mock_options(handle), retry_malformed=1)
        assert client.interactions.create(**INTERACTION, store=store).id == "i1"
        assert seen == methods


@pytest.mark.parametrize(
    "fields", [{"input_mode": "silent"}, {"webhook_config": {"uris": ["https://h.invalid"]}}]
)
def test_an_interaction_that_is_silent_or_has_a_webhook_is_sent_once(gemini, fields):
    gemini.script(EMPTY)
    gemini.guarded().interactions.create(**INTERACTION, extra_body=fields)
    assert len(gemini.requests) == 1


@streams
def test_the_sdk_does_not_send_a_retry_again(stream):
    options = {"retry_options": {"attempts": 6, "initial_delay": 0.001, "jitter": 0}}
    server = Scripted([MALFORMED] if stream else MALFORMED, *[503] * 6)
    generate(server.client(http_options=options), stream)
    assert len(server.bodies) == 2


def test_a_retry_that_drips_is_given_up_at_the_timeout(monkeypatch):
    clock = [0]

    def drip():
        for _ in range(100):
            clock[0] += 1
            yield chunk("word ")

    client = Scripted([MALFORMED], drip()).client(http_options={"timeout": 10_000})
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    assert (text_of(generate(client, True)), clock) == ("", [11])


def test_while_every_turn_is_lost_few_are_retried_until_one_is_healthy():
    answer, counts = [MALFORMED], []
    server = Scripted(*[lambda body: answer[0]] * 200)
    client = server.client()
    for model in [*["m"] * 100, "other", "m", "m"]:
        answer[0] = chunk("Hi.", finishReason="STOP") if len(counts) == 101 else MALFORMED
        server.bodies.clear()
        generate(client, False, model=model)
        counts.append(len(server.bodies))
    assert counts == [3] * 10 + ([1] * 9 + [3]) * 9 + [3, 1, 3]


def test_arguments_that_are_too_deep_give_the_limits_error_or_a_plain_clients_result():
    deep = {}
    for _ in range(900):
        deep = {"a": deep}
    answer = chunk(part(Call("t", {"in_": deep})), finishReason="STOP")
    with pytest.raises(TranslationError, match="100 levels"):
        ask(Scripted(answer).client(auto_rename=True), tool(obj("in")), MAIL, contents=MAILED)
    answer = chunk(part(Call("mail", {"to_addr": deep})), finishReason="STOP")
    assert not ask(Scripted(MALFORMED, answer).client(), MAIL, contents=MAILED).function_calls


def test_an_http_error_of_the_first_attempt_is_a_plain_clients():
    for make in (genai.Client, GuardedClient):
        with pytest.raises(errors.ServerError):
            generate(Scripted(503).client(make), False)


def test_the_errors_notes_outlive_a_pickle(gemini):
    gemini.script(*[Collapse()] * 3)
    with pytest.raises(MalformedCallError) as caught:
        generate(gemini.guarded(on_malformed="raise"), False)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert "bisect" not in str(copy) and "bisect" in copy.__notes__[-1]


@streams
@sync
async def test_on_malformed_runs_in_the_context_of_its_request(gemini, stream):
    loss = contextvars.ContextVar("loss", default=None)
    models = gemini.guarded(on_malformed=loss.set).aio.models
    gemini.script(*[MALFORMED] * 3)
    if stream:
        assert [each async for each in await models.generate_content_stream(**REQUEST)]
    else:
        await models.generate_content(**REQUEST)
    assert loss.get().kind == "malformed"
