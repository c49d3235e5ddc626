"""Every path by which a client can send a declaration is translated, or at least checked."""

import importlib
import inspect
import json
import pkgutil
import re
import typing

import pytest
from google import genai
from google.genai import errors, types
from google.genai.live import AsyncSession

from safetools import SchemaNameError
from safetools.testing import FakeGemini

from support import HAS_INTERACTIONS, IS_OLD_SDK, ROOT, config, needs_interactions, obj, sync

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ee]xperimental")

DECLARATION = {"name": "send", "parameters": obj({"mail": obj("from")})}
FUNCTION = {"type": "function", **DECLARATION}
ARGS = {"mail": {"from": "example"}}
CONFIG = config(DECLARATION)
RESULT = {"id": "call-0", "name": "send", "response": {}}
HISTORY = [
    {"role": "model", "parts": [{"function_call": {"name": "send", "args": ARGS}}]},
    {"role": "user", "parts": [{"function_response": RESULT}]},
    {"role": "user", "parts": [{"text": "again"}]},
]
STEPS = [
    {"type": "function_call", "id": "1", "name": "send", "arguments": ARGS},
    {"type": "function_result", "call_id": "1", "name": "send", "result": "ok"},
    {"type": "user_input", "content": [{"type": "text", "text": "again"}]},
]
POLICY = {"rename": {"from": "from_"}, "rename_tools": {"send": "post"}}
HAS_TOOLS_IN_TUNING = "tools" in getattr(
    vars(types).get("ReinforcementTuningExample"), "model_fields", {}
)

TRANSLATED, CHECKED_ONLY = {}, {}


@pytest.fixture
def gemini(either_way):
    return either_way


def path(table, name, *, vertex=(False, True), modes=("sync", "async"), is_in_sdk=True):
    def enter(function):
        skip = pytest.mark.skipif(not is_in_sdk, reason="not in this google-genai")
        table.setdefault(name, []).extend(
            pytest.param(function, v, m, id=f"{function.__name__}-{'vertex-' * v}{m}", marks=skip)
            for v in vertex
            for m in modes
        )
        return function

    return enter


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def items(stream):
    stream = await done(stream)
    return [item async for item in stream] if hasattr(stream, "__aiter__") else list(stream)


def calls(*responses):
    return [(call.name, call.args) for each in responses for call in each.function_calls or ()]


def steps(interaction):
    return [(step.name, step.arguments) for step in interaction.steps]


def streamed_steps(events):
    (name,) = [event.step.name for event in events if event.event_type == "step.start"]
    text = "".join(event.delta.arguments for event in events if event.event_type == "step.delta")
    return [(name, json.loads(text))]


@path(TRANSLATED, "`models.generate_content`, and its stream")
async def generate(api):
    return calls(
        await done(api.models.generate_content(model="m", contents=HISTORY, config=CONFIG))
    )


@path(TRANSLATED, "`models.generate_content`, and its stream")
async def stream(api):
    return calls(
        *await items(api.models.generate_content_stream(model="m", contents=HISTORY, config=CONFIG))
    )


@path(TRANSLATED, "`chats`")
async def chat(api):
    session = api.chats.create(model="m", config=CONFIG)
    await done(session.send_message("go"))
    return calls(*await items(session.send_message_stream("again")))


@path(TRANSLATED, "Streamed arguments (`partial_args`)", vertex=[True])
async def partial_args(api):
    choice = {"function_calling_config": {"stream_function_call_arguments": True}}
    session = api.chats.create(model="m", config=config(DECLARATION, tool_config=choice))
    await items(session.send_message_stream("go"))
    chunks = await items(session.send_message_stream("again"))  # replays the pieces
    first, piece, _ = (call for chunk in chunks for call in chunk.function_calls or ())
    _, outer, inner = piece.partial_args[0].json_path.split(".")
    return [(first.name, {outer: {inner: piece.partial_args[0].string_value}})]


@path(TRANSLATED, "`models.count_tokens`", vertex=[True])
async def count_tokens(api):
    assert (
        await done(api.models.count_tokens(model="m", contents=HISTORY, config=CONFIG))
    ).total_tokens


@path(TRANSLATED, "`models.count_tokens`", vertex=[False])
async def count_tokens_of_a_whole_request(api):
    options = {"extra_body": {"generateContentRequest": {"contents": HISTORY, **CONFIG}}}
    await done(api.models.count_tokens(model="m", contents="go", config={"http_options": options}))


@path(TRANSLATED, "`caches`, and requests that name one")
async def cache(api):
    created = await done(api.caches.create(model="m", config=CONFIG | {"contents": HISTORY}))
    settings = {"cached_content": created.name}
    return calls(
        await done(api.models.generate_content(model="m", contents=HISTORY, config=settings))
    )


@path(TRANSLATED, "Inline `batches`", vertex=[False])
async def batch(api):
    job = await done(api.batches.create(model="m", src=[{"contents": HISTORY, "config": CONFIG}]))
    got, (listed,) = await done(api.batches.get(name=job.name)), await items(api.batches.list())
    assert got.dest == listed.dest
    return calls(got.dest.inlined_responses[0].response)


async def live_calls(session):
    async for message in session.receive():
        if message.tool_call:
            await session.send_tool_response(function_responses=RESULT)
            assert [each async for each in session.receive()]
            return [(call.name, call.args) for call in message.tool_call.function_calls]
    return []


@path(TRANSLATED, "`live`", modes=["async"])
async def live(api):
    async with api.live.connect(model="m", config=CONFIG) as session:
        await session.send_client_content(turns=HISTORY)
        return await live_calls(session)


@path(TRANSLATED, "`live`", modes=["async"], is_in_sdk=hasattr(AsyncSession, "send_context_update"))
async def live_context_update(api):
    async with api.live.connect(model="m") as session:
        await session.send_context_update(tools=CONFIG["tools"])
        await session.send_client_content(turns=HISTORY)
        return await live_calls(session)


@path(TRANSLATED, "`interactions`", is_in_sdk=HAS_INTERACTIONS)
async def interaction(api):
    choice = {"tool_choice": {"allowed_tools": {"mode": "any", "tools": ["send"]}}}
    created = await done(
        api.interactions.create(model="m", input=STEPS, tools=[FUNCTION], generation_config=choice)
    )
    assert (created.tools[0].name, created.tools[0].parameters) == ("send", FUNCTION["parameters"])
    return steps(created)


@path(TRANSLATED, "`interactions`", is_in_sdk=HAS_INTERACTIONS)
async def interaction_get(api):
    created = await done(api.interactions.create(model="m", input="go", tools=[FUNCTION]))
    assert streamed_steps(await items(api.interactions.get(created.id, stream=True))) == steps(
        created
    )
    return steps(await done(api.interactions.get(created.id)))


@path(TRANSLATED, "`interactions`", is_in_sdk=HAS_INTERACTIONS)
async def interaction_stream_and_follow_up(api):
    events = await items(
        api.interactions.create(model="m", input="go", tools=[FUNCTION], stream=True)
    )
    earlier = events[0].interaction.id
    for _ in range(2):
        later = await done(
            api.interactions.create(
                model="m", input=STEPS, tools=[FUNCTION], previous_interaction_id=earlier
            )
        )
        assert steps(later) == streamed_steps(events)
        earlier = later.id
    return steps(later)


@path(TRANSLATED, "`interactions`", vertex=[False], modes=["async"], is_in_sdk=not IS_OLD_SDK)
async def interaction_then_websocket(api):
    created = await api.interactions.create(model="m", input="go", tools=[FUNCTION])
    async with api.interactions.connect(created.id) as socket:
        call = await anext(socket.receive())
        await socket.send({"event_type": "function_result", "name": call.name, "result": "ok"})
    return [(call.name, call.arguments)]


@path(TRANSLATED, "`interactions`", vertex=[False], is_in_sdk=not IS_OLD_SDK)
async def client_side_tool_search(api):
    search = {"type": "tool_search", "execution": "client", **DECLARATION}
    return steps(await done(api.interactions.create(model="m", input="go", tools=[search])))


@path(TRANSLATED, "`interactions`", vertex=[False], is_in_sdk=not IS_OLD_SDK)
async def tool_in_a_step(api):
    added = {"type": "system_input", "added_tools": [FUNCTION]}
    found = {"type": "function_result", "call_id": "1", "result": [FUNCTION]}
    calls = []
    for step in (added, found):
        calls.append(steps(await done(api.interactions.create(model="m", input=[step, STEPS[-1]]))))
    assert calls[0] == calls[1]
    return calls[0]


@path(CHECKED_ONLY, "`auth_tokens`", vertex=[False])
async def auth_token(api, declaration):
    constraints = {"model": "m", "config": config(declaration)}
    await done(api.auth_tokens.create(config={"live_connect_constraints": constraints}))


@path(CHECKED_ONLY, "`agents`", vertex=[False], is_in_sdk=HAS_INTERACTIONS)
async def agent(api, declaration):
    await done(api.agents.create(id="a", tools=[{"type": "function", **declaration}]))


@path(CHECKED_ONLY, "`triggers`", vertex=[False], is_in_sdk=hasattr(genai.Client, "triggers"))
async def trigger(api, declaration):
    request = {"agent": "a", "input": "go", "tools": [{"type": "function", **declaration}]}
    await done(api.triggers.create(interaction=request, schedule="0 * * * *", time_zone="UTC"))


@path(CHECKED_ONLY, "`tunings`", vertex=[True], is_in_sdk=HAS_TOOLS_IN_TUNING)
async def tuning(api, declaration):
    example = {"contents": [{"parts": [{"text": "go"}]}], **config(declaration)}
    await done(
        api.tunings.validate_reward(
            parent="projects/p/locations/l", sample_response={}, example=example
        )
    )


on_the_websocket = path(
    CHECKED_ONLY,
    "Tools sent on `interactions.connect`",
    vertex=[False],
    modes=["async"],
    is_in_sdk=not IS_OLD_SDK,
)


@on_the_websocket
async def interaction_websocket(api, declaration):
    async with api.interactions.connect("i") as socket:
        await socket.send(
            [{"event_type": "interaction.update", "tools": [{"type": "function", **declaration}]}]
        )


@path(CHECKED_ONLY, "Any other route or field")
async def unknown_route(api, declaration):
    send = (
        api._api_client.request if isinstance(api, genai.Client) else api._api_client.async_request
    )
    with pytest.raises(errors.ClientError, match="404"):
        await done(send("post", "novelties", {"spec": {"turns": [config(declaration)]}}))


@path(CHECKED_ONLY, "Any other route or field")
async def unknown_field(api, declaration):
    options = {"extra_body": {"draftRequest": config(declaration)}}
    await done(api.models.count_tokens(model="m", contents="go", config={"http_options": options}))


@path(CHECKED_ONLY, "`agents`", vertex=[False], is_in_sdk=not IS_OLD_SDK)
async def agent_template(api, declaration):
    await done(api.agents.templates.create(id="a", tools=[{"type": "function", **declaration}]))


@on_the_websocket
async def search_result_on_the_websocket(api, declaration):
    found = [{"type": "function", **declaration}]
    async with api.interactions.connect("i") as socket:
        await socket.send([{"event_type": "function_result", "call_id": "1", "result": found}])


async def run(gemini, vertex, mode, function, *arguments, **policy):
    client = gemini.guarded(vertexai=vertex, **policy)
    async with client.aio:
        return await function(client.aio if mode == "async" else client, *arguments)


def sent(gemini):
    return json.dumps([request.body for request in gemini.requests])


def cases(table):
    return pytest.mark.parametrize(
        ("function", "vertex", "mode"), [c for cs in table.values() for c in cs]
    )


@cases(TRANSLATED)
@sync
async def test_the_server_sees_wire_names_and_the_application_its_own(
    gemini, function, vertex, mode
):
    received = await run(gemini, vertex, mode, function, **POLICY)
    assert received == (None if "count_tokens" in function.__name__ else [("send", ARGS)])
    assert not re.search(r"\b(from|send)\b", sent(gemini))
    assert "from_" in sent(gemini)


@cases(TRANSLATED)
@sync
async def test_without_a_rename_nothing_is_sent(gemini, function, vertex, mode):
    with pytest.raises(SchemaNameError, match="keyword"):
        await run(gemini, vertex, mode, function)
    assert "send" not in sent(gemini)
    assert len(gemini.requests) == (function is live_context_update)  # its set-up has no tools


@cases(CHECKED_ONLY)
@sync
async def test_where_calls_go_to_someone_else_a_rename_is_refused(gemini, function, vertex, mode):
    for policy, words in (({}, "keyword"), (POLICY, r"safetools\.plan")):
        with pytest.raises(SchemaNameError, match=words):
            await run(gemini, vertex, mode, function, DECLARATION, **policy)
    assert "mail" not in sent(gemini)


@cases(CHECKED_ONLY)
@sync
async def test_clean_tools_go_there_as_they_are(gemini, function, vertex, mode):
    await run(gemini, vertex, mode, function, {"name": "t", "parameters": obj("mail")}, **POLICY)
    assert "mail" in sent(gemini)


@cases({**TRANSLATED, **CHECKED_ONLY})
@sync
async def test_an_observer_changes_nothing_and_logs_the_finding_once(
    gemini, logs, function, vertex, mode
):
    arguments = [DECLARATION] * (function.__code__.co_argcount - 1)
    with FakeGemini(trigger=()) as plain:
        plain.guarded = plain.client
        expected = await run(plain, vertex, mode, function, *arguments)
    gemini._model._trigger = ()
    assert await run(gemini, vertex, mode, function, *arguments, observe=True) == expected
    assert gemini.requests == plain.requests
    assert [(each["event"], each["path"]) for each in logs] == [("safetools.finding", "mail.from")]


def test_the_docs_list_the_same_paths():
    rows = re.findall(
        r"^\| (.+?) \| (translated|checked only) \|",
        (ROOT / "docs/client.md").read_text("utf-8"),
        re.M,
    )
    assert dict(rows) == dict.fromkeys(TRANSLATED, "translated") | dict.fromkeys(
        CHECKED_ONLY, "checked only"
    )


WITH_TOOLS = {"models", "chats", "caches", "batches", "live", "interactions"}
WITH_CHECKED_ONLY_TOOLS = {"auth_tokens", "agents", "triggers", "tunings"}
WITHOUT_TOOLS = {
    *("files", "file_search_stores", "operations", "webhooks", "environments", "credentials"),
    *("voices", "decisions", "aio", "vertexai", "is_default_api_version"),
}


@pytest.mark.parametrize("client", [genai.Client, genai.client.AsyncClient])
def test_every_resource_of_the_sdk_is_classified(client):
    resources = {
        name for name, member in inspect.getmembers(client) if isinstance(member, property)
    }
    unclassified = (
        resources
        - WITH_TOOLS
        - WITH_CHECKED_ONLY_TOOLS
        - WITHOUT_TOOLS
        - {"_nextgen_client", "_has_nextgen_client"}
    )
    assert not unclassified, "find out whether these can carry declarations, and add them above"


def test_every_field_that_holds_tools_is_classified():
    holders = {
        name
        for name, model in vars(types).items()
        if inspect.isclass(model) and "tools" in getattr(model, "model_fields", {})
    }
    assert holders <= {
        *("GenerateContentConfig", "CountTokensConfig", "CreateCachedContentConfig"),
        *("LiveConnectConfig", "LiveClientSetup", "LiveClientContextUpdate"),
        *("LiveClientContextUpdateTools", "ReinforcementTuningExample"),
    }


def classes_in(annotation):
    value = getattr(annotation, "__value__", None)  # of a type alias
    for inner in (*typing.get_args(annotation), *filter(None, [value])):
        yield from classes_in(inner)
    yield from [annotation] * inspect.isclass(annotation)


@needs_interactions
def test_every_field_of_interactions_that_holds_a_declaration_is_classified():
    package = importlib.import_module("google.genai._gaos.types")
    names = (each.name for each in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))
    models = (model for name in names for model in vars(importlib.import_module(name)).values())
    holders = {
        f"{model.__name__}.{field}"
        for model in filter(inspect.isclass, models)
        for field, about in getattr(model, "model_fields", {}).items()
        if {"Function", "ToolSearch"} & {each.__name__ for each in classes_in(about.annotation)}
    }
    translated = {
        *("CreateModelInteraction.tools", "CreateAgentInteraction.tools", "Interaction.tools"),
        *("SystemInputStep.added_tools", "SystemInputStep.removed_tools"),
        *(
            f"{result}{form}.result"
            for result in ("FunctionResult", "ToolSearchResult", "MCPServerToolResult")
            for form in ("Step", "Delta")
        ),
    }
    checked_only = {
        *("Agent.tools", "AgentUpdate.tools", "AgentTemplate.tools", "AgentTemplateUpdate.tools"),
        *("AgentTemplateCreateParams.tools", "CreateInteractionEvent.tools"),
        "InteractionConfigUpdate.tools",
    }
    assert holders and holders <= translated | checked_only


@pytest.mark.skipif(not (IS_OLD_SDK and HAS_INTERACTIONS), reason="about google-genai 2.x")
def test_what_is_skipped_on_the_old_sdk_is_missing_from_a_plain_client_too():
    interactions = genai.Client(api_key="k").aio.interactions
    assert not hasattr(interactions, "auth_tokens")
    assert not hasattr(interactions, "connect")
    assert not hasattr(genai.interactions, "ToolSearch")
