"""A retry can only help: what it says, when it counts, and what stands if it does not."""

import asyncio
import contextvars
import json
import pickle
import threading
import time

import pytest
from google import genai
from google.genai import errors

from safetools import GuardedClient, MalformedCallError, Toolbox, TranslationError
from safetools.testing import Call, Collapse, Failure

from retries import (
    EMPTY,
    FUNCTION,
    GOOD,
    IMAGE,
    INTERACTION,
    MAIL,
    MAILED,
    MALFORMED,
    MANGLED,
    PAY,
    REQUEST,
    Payments,
    answers,
    calls_in,
    dumped,
    generate,
    part,
    streams,
    text_of,
    told,
    user,
)
from support import (
    Scripted,
    ask,
    call,
    chunk,
    config,
    events,
    httpx,
    mock_options,
    needs_interactions,
    obj,
    posts,
    recorded,
    results,
    run,
    sse,
    sync,
    tool,
)

UNEXPECTED = {"candidates": [{"finishReason": "UNEXPECTED_TOOL_CALL"}]}

# What a retry says


@pytest.mark.parametrize("api", ["generate", "generate stream", "create", "create stream"])
@pytest.mark.parametrize(
    ("mistake", "words", "attempts"),
    [
        (Collapse("malformed"), "could not be parsed", 3),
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


@streams
@pytest.mark.parametrize("settings", [{}, {"temperature": 0}])
def test_after_a_result_silence_is_asked_for_an_answer_and_for_no_call(gemini, stream, settings):
    gemini.script(*[lambda request: "Sent." if "was empty" in told(request) else EMPTY] * 3)
    request = {"contents": MAILED, "config": config(MAIL, **settings)}
    assert text_of(generate(gemini.guarded(), stream, **request)) == "Sent."
    assert "call" not in posts(gemini)[-1]["contents"][-1]["parts"][0]["text"]


@streams
@pytest.mark.parametrize(
    "earlier", [[], [*MAILED, {"role": "model", "parts": [{"text": "Sent."}]}]]
)
def test_a_bot_that_is_meant_to_be_silent_is_not_made_to_speak(gemini, stream, earlier):
    gemini.script(*[EMPTY] * 3)
    generate(gemini.guarded(), stream, contents=[*earlier, user({"text": "ok"})])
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
        [chunk("Half a te", finishReason="MAX_TOKENS")],
        [chunk(part(GOOD), finishReason="MAX_TOKENS")],
        [chunk(part(GOOD), finishReason="CONTINUATION", continuationToken="AAAA")],
    ],
    ids=range(10),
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
def test_a_chat_goes_on_with_its_result_after_a_turn_that_stays_lost(gemini, stream):
    payments = Payments(gemini, stream, PAY, *[Collapse("leaked")] * 3, "Paid.")
    payments.say()
    assert text_of(payments.say("Well?")) == "Paid."
    assert payments.paid == [5]
    assert payments.history == ["text", "call", "response", "text", "text", "text"]


@pytest.mark.parametrize(
    "first",
    [
        [chunk(part(PAY)), MALFORMED],
        [chunk(part(PAY)), {"usageMetadata": {}}, MALFORMED],
    ],
    ids=["malformed", "bare"],
)
def test_a_stream_that_goes_wrong_after_a_good_call_ends_its_turn(gemini, first):
    payments = Payments(gemini, True, first, "A retry without that call.", "Paid.")
    assert text_of(payments.say()) == "Paid."
    assert (payments.paid, len(gemini.requests)) == ([5], 3)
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


ESSAY = "An essay on mail.\n"


@pytest.mark.parametrize("api", ["generate", "create"])
@pytest.mark.parametrize(
    ("leak", "retry", "text"),
    [
        ("default_api.mail(to_addr='bo')", GOOD, ESSAY),
        ("<ctrl42>call:default_api:mail{to_addr:bo}", GOOD, ESSAY),
        ("```tool_code\nmail(to_addr='bo')\n```", ["Sent.", GOOD], ESSAY + "Sent."),
        ("default_api.mail()", ["An essay on mail:", GOOD], "An essay on mail:"),
        ("default_api.mail()", "The essay, in other words.", "The essay, in other words."),
        ("default_api.mail()", "Sorry.", ESSAY + "Sorry."),
    ],
)
@pytest.mark.parametrize("leaks", [1, 2])
def test_the_prose_before_a_leak_is_not_lost(gemini, api, leak, retry, text, leaks):
    gemini.script(*[ESSAY + leak] * leaks, retry)
    client = gemini.guarded()
    if api == "create":
        steps = client.interactions.create(**INTERACTION).steps
        assert "".join(s.content[0].text for s in steps if s.type == "model_output") == text
        assert (steps[-1].type == "function_call") != isinstance(retry, str)
    else:
        responses = generate(client, False)
        assert (text_of(responses), calls_in(responses)) == (
            text,
            [] if isinstance(retry, str) else [GOOD],
        )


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
        (Call("refund"), PAY, [5, 5]),
        (Call("pay", {"amont": 5}), PAY, [5, 5]),
        (Collapse(), Call("pay", {"amount": 6}), [5, 6]),
        (MALFORMED, Call("pay", {"amount": 6}), [5]),
        (UNEXPECTED, Call("pay", {"amount": 6}), [5]),
    ],
)
def test_which_retry_may_call_a_tool_that_has_run(gemini, stream, loss, retry, paid):
    payments = Payments(gemini, stream, PAY, loss, retry, "Paid.")
    payments.say()
    assert payments.paid == paid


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
    [(EMPTY, 6, 4, False), (Collapse(), 5, 4, False), (Collapse(), 6, 4, True)],
)
def test_nor_does_one_run_twice_behind_an_earlier_id(
    gemini, stream, loss, amount, requests, is_won
):
    interactions = gemini.guarded().interactions
    tools = [{"type": "function", "name": "pay", "parameters": obj("amount")}, FUNCTION]
    gemini.script(PAY, GOOD, loss, Call("pay", {"amount": amount}))
    last = interactions.create(model="m", input="go", tools=tools)
    for is_streamed in (False, stream):
        result = {"type": "function_result", "call_id": last.steps[0].id, "result": "done"}
        request = {"input": [result], "previous_interaction_id": last.id, "stream": is_streamed}
        last = interactions.create(model="m", tools=tools, **request)
    assert ("requires_action" in str(list(last) if stream else last)) == is_won
    assert len(posts(gemini)) == requests


@pytest.mark.parametrize(("loss", "requests"), [(Collapse(), 1), (EMPTY, 1), (MANGLED, 2)])
def test_behind_another_workers_interaction_only_a_wrong_call_is_retried(gemini, loss, requests):
    gemini.script(loss, GOOD)
    result = {"type": "function_result", "call_id": "1", "name": "other", "result": "done"}
    request = INTERACTION | {"input": [result], "previous_interaction_id": "another's"}
    gemini.guarded().interactions.create(**request)
    assert len(posts(gemini)) == requests


def test_a_result_with_no_name_may_be_of_any_tool(gemini):
    gemini.script(EMPTY, GOOD)
    contents = [MAILED[0], user({"function_response": {"response": {}}})]
    assert not ask(gemini.guarded(), MAIL, contents=contents).function_calls


def test_a_call_that_has_run_is_known_under_either_of_its_keys(gemini):
    ran = {"role": "model", "parts": [part(Call("t", {"in": "a"}))]}
    result = user({"function_response": {"name": "t", "response": {}}})
    gemini.script(Collapse(), Call("t", {"in": "a"}))
    client = gemini.guarded(auto_rename=True)
    assert not ask(client, tool(obj("in")), contents=[MAILED[0], ran, result]).function_calls


def test_the_arguments_of_a_call_that_was_streamed_may_be_any(gemini):
    pieces = [{"name": "mail", "args": {"to_addr": "a"}, "willContinue": True}, {}]
    ran = {"role": "model", "parts": [{"functionCall": each} for each in pieces]}
    contents = [MAILED[0], ran, MAILED[2]]
    gemini.script(Collapse(), GOOD)
    options = {"extra_body": {"contents": contents}}
    assert not ask(gemini.guarded(), MAIL, http_options=options).function_calls


def test_silence_is_not_retried_where_a_cache_may_hold_what_has_run(gemini):
    gemini.script(EMPTY)
    ask(gemini.guarded(), contents=MAILED[1:], cached_content="cachedContents/1")
    assert len(gemini.requests) == 1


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


def test_while_retries_fail_few_are_made_until_one_wins():
    def requests(*answers, model="m"):
        server.bodies.clear()
        server.answers[:] = answers
        generate(client, False, model=model)
        return len(server.bodies)

    server, healthy = Scripted(), chunk("Hi.", finishReason="STOP")
    client, lost = server.client(), [MALFORMED] * 3
    assert [requests(*lost) for _ in range(100)] == [3] * 10 + ([1] * 9 + [3]) * 9
    assert (requests(*lost, model="other"), requests(chunk(part(MANGLED)), healthy)) == (3, 2)
    assert (requests(healthy), requests(*lost)) == (1, 1)
    assert [requests(MALFORMED, healthy) for _ in range(10)] == [1] * 8 + [2, 2]


def test_chats_that_end_in_silence_on_purpose_pay_little():
    def reply(text: str) -> None:
        pass

    def model(body):
        speaks = len(body["contents"]) == 1
        return chunk(part(Call("reply", {"text": "Hi."})) if speaks else "", finishReason="STOP")

    server = Scripted(*[model] * 400)
    client = server.client()
    for _ in range(100):
        generate(client, False, config={"tools": [reply]})
    assert len(server.bodies) == 238


@pytest.mark.parametrize("api", ["generate", "generate stream", "create", "create stream"])
@pytest.mark.parametrize("status", [400, 429])
def test_the_status_of_a_retry_that_fails_is_logged_and_recorded(
    gemini, logs, tmp_path, api, status
):
    client, stream = gemini.guarded(record=tmp_path / "record"), "stream" in api
    gemini.script(MANGLED, Failure(status))
    if "generate" in api:
        generate(client, stream)
    else:
        answers((client.interactions, "create"), stream, **INTERACTION, stream=stream)
    assert [each["retry_status"] for each in events(logs, "malformed_call")] == [status]
    turn, failure = recorded(tmp_path / "record")
    assert (turn["retried"], failure["type"], failure["status"]) == (True, "failed_retry", status)
    report = json.loads(run("report", str(tmp_path / "record"), "--format", "json").output)
    assert (report["torn_lines"], report["groups"][0]["still_lost"]) == (0, 1)


@pytest.mark.parametrize("is_async", [False, True])
@sync
async def test_a_retry_that_stalls_is_left_at_the_timeout(is_async):
    """The retry goes on only once the caller has its answer."""

    class Stalling(httpx.SyncByteStream, httpx.AsyncByteStream):
        def __iter__(self):
            yield sse(chunk("Half "))
            answered.wait(30)
            yield sse(chunk("of it.", finishReason="STOP"))
            finished.set()

        async def __aiter__(self):
            yield sse(chunk("Half "))
            await asyncio.sleep(30)
            finished.set()

    answered, finished = threading.Event(), threading.Event()
    responses = [
        httpx.Response(200, content=sse(MALFORMED)),
        httpx.Response(200, stream=Stalling()),
    ]
    options = {**mock_options(lambda request: responses.pop(0)), "timeout": 500}
    client = GuardedClient(api_key="k", http_options=options)
    if is_async:
        got = [each async for each in await client.aio.models.generate_content_stream(**REQUEST)]
    else:
        got = generate(client, True)
    assert not (finished.is_set() or responses or text_of(got))
    assert not any(each.candidates[0].finish_reason == "STOP" for each in got)
    assert is_async or any(each.name == "safetools-retry" for each in threading.enumerate())
    answered.set()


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
