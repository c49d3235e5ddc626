"""Under each framework of the manual a tool runs, and the next turn is lost or has a wrong call."""

import asyncio
import contextlib
import importlib

import pydantic
import pytest

from safetools import install
from safetools.testing import Call, Collapse, Failure

from support import chunk

pytestmark = pytest.mark.usefixtures("environment")

MODEL = "gemini-3.8-flash"
LOSSES = {
    "malformed": {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]},
    "empty": chunk("", finishReason="STOP"),
    "leaked": Collapse("leaked"),
}
SLIPS = {
    "required key": Call("pay", {"amont": 5, "dry_run": True}),
    "optional key": Call("pay", {"amount": 5, "dryRun": True}),
    "name": Call("refund", {"amount": 5}),
}


def google_adk(pay, plugins=()):
    from google.adk.agents import Agent
    from google.adk.runners import InMemoryRunner

    runner = InMemoryRunner(Agent(name="payer", model=MODEL, tools=[pay]), plugins=list(plugins))
    *_, last = asyncio.run(runner.run_debug("go", quiet=True))
    return last.content and last.content.parts[0].text


def google_adk_plugin(pay):
    from google.adk.plugins import ReflectAndRetryModelPlugin

    return google_adk(pay, [ReflectAndRetryModelPlugin()])


def pydantic_ai(pay, model=f"google:{MODEL}"):
    return importlib.import_module("pydantic_ai").Agent(model, tools=[pay]).run_sync("go").output


def pydantic_ai_fallback(pay):
    from pydantic_ai.models.fallback import FallbackModel

    return pydantic_ai(pay, FallbackModel(f"google:{MODEL}", "google:gemini-3.8-pro"))


def langchain(pay):
    from langchain.agents import create_agent

    state = create_agent(f"google_genai:{MODEL}", tools=[pay]).invoke({"messages": "go"})
    return state["messages"][-1].text


def instructor(pay):
    payment = pydantic.create_model("pay", amount=int, dry_run=(bool, False))
    client = importlib.import_module("instructor").from_provider(f"google/{MODEL}")
    messages = [{"role": "user", "content": "go"}]
    for _ in range(2):
        pay(**client.create(messages=messages, response_model=payment, max_retries=4).model_dump())
    return "Paid."


def agno(pay):
    from agno.agent import Agent
    from agno.models.google import Gemini

    return Agent(model=Gemini(id=MODEL), tools=[pay]).run("go").content


def llama_index(pay):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.google_genai import GoogleGenAI

    async def run():
        return await FunctionAgent(llm=GoogleGenAI(model=MODEL), tools=[pay]).run("go")

    return str(asyncio.run(run()))


def haystack(pay):
    from haystack.components.agents import Agent
    from haystack.dataclasses import ChatMessage
    from haystack.tools import create_tool_from_function
    from haystack_integrations.components.generators.google_genai import GoogleGenAIChatGenerator

    generator = GoogleGenAIChatGenerator(model=MODEL)
    agent = Agent(chat_generator=generator, tools=[create_tool_from_function(pay)])
    return agent.run(messages=[ChatMessage.from_user("go")])["last_message"].text


def crewai(pay):
    from crewai import LLM, Agent, Task
    from crewai.tools import tool

    llm = LLM(model=f"gemini/{MODEL}")
    agent = Agent(role="payer", goal="Pay.", backstory="None.", llm=llm, tools=[tool(pay)])
    return agent.execute_task(Task(description="go", expected_output="A word.", agent=agent))


FRAMEWORKS = {
    "google.adk": [google_adk, google_adk_plugin],
    "pydantic_ai": [pydantic_ai, pydantic_ai_fallback],
    "langchain": [langchain],
    "instructor": [instructor],
    "agno": [agno],
    "llama_index": [llama_index],
    "haystack": [haystack],
    "crewai": [crewai],
}
# As docs/frameworks.md says.
RECOVERS = {
    "empty": [pydantic_ai, pydantic_ai_fallback, haystack, crewai],
    "malformed": [pydantic_ai, pydantic_ai_fallback, haystack, crewai, agno, google_adk_plugin],
}


def outcome(gemini, framework, loss, is_lost, *, is_guarded):
    """What comes of a run, and how often it paid.

    `is_lost` is given the number of the framework's request, and the history that is sent.
    """
    paid, requests, is_retry = [], [], [False]

    def pay(amount: int, dry_run: bool = False) -> str:
        """Pay an amount."""
        paid.append(amount)
        return "receipt"

    def model(request):
        history = str(request.body["contents"])
        requests.extend([request] * (not is_retry[0]))
        if len(requests) > 1 and is_lost(len(requests), history):
            return LOSSES[loss]
        return "Paid." if "receipt" in history else Call("pay", {"amount": 5})

    def note(turn):
        is_retry[0] = turn.retried

    gemini._model.script.clear()
    gemini.script(*[model] * 12, *[Failure(400)] * 20)
    with install(on_turn=note) if is_guarded else contextlib.nullcontext():
        try:
            return framework(pay), len(paid)
        except Exception as error:
            return type(error), len(paid)


def side_by_side(*arguments):
    (plain, plain_runs), (ours, runs) = (outcome(*arguments, is_guarded=g) for g in (False, True))
    assert 1 <= runs <= plain_runs
    return plain, ours


@pytest.fixture(
    params=[(package, each) for package, ways in FRAMEWORKS.items() for each in ways],
    ids=lambda param: param[1].__name__,
)
def framework(request):
    pytest.importorskip(request.param[0])
    return request.param[1]


@pytest.mark.parametrize("loss", ["malformed", "empty", "leaked"])
def test_a_framework_gets_a_lost_turn_as_ever_and_recovers_if_it_can(gemini, framework, loss):
    plain, ours = side_by_side(gemini, framework, loss, lambda number, history: number == 2)
    assert ours == plain
    assert (ours == "Paid.") == (framework in RECOVERS.get(loss, ()))


def task(gemini, framework, slip, times, *, is_guarded):
    """What comes of a task of two equal calls, and each run's `dry_run`.

    The model gets the second call wrong until it has been told so many `times`.
    """
    runs = []

    def pay(amount: int, dry_run: bool = False) -> str:
        """Pay an amount."""
        runs.append(dry_run)
        return "receipt"

    def model(request):
        parts = [part for content in request.body["contents"] for part in content["parts"]]
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        assert not any(call["name"].startswith("not_made_") for call in calls)
        if len(runs) >= 2:
            return "Paid."
        told = sum(Call(call["name"], call["args"]) == SLIPS[slip] for call in calls)
        return SLIPS[slip] if runs and told < times else Call("pay", {"amount": 5, "dry_run": True})

    gemini._model.script.clear()
    gemini.script(*[model] * (36 if is_guarded else 12), *[Failure(400)] * 40)
    with install() if is_guarded else contextlib.nullcontext():
        try:
            return framework(pay), runs
        except Exception as error:
            return type(error), runs


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("times", [1, 2, 3, 4])
def test_a_framework_finishes_its_task_with_a_model_that_is_slow_to_learn(
    gemini, framework, slip, times
):
    plain, ours = (task(gemini, framework, slip, times, is_guarded=g) for g in (False, True))
    assert all(ours[1]), "a call ran with a default that the model did not mean"
    if times <= 2 or plain == ("Paid.", [True, True]):
        assert ours == ("Paid.", [True, True])


@pytest.mark.parametrize("slip", SLIPS)
def test_a_frameworks_run_does_not_succeed_with_a_model_that_never_learns(gemini, framework, slip):
    (plain, _), (ours, runs) = (
        task(gemini, framework, slip, 99, is_guarded=g) for g in (False, True)
    )
    assert runs == [True] and ours != "Paid."
    assert isinstance(ours, type) or not isinstance(plain, type)


def test_the_langchain_framework_keeps_a_key_that_its_model_allows(gemini):
    pytest.importorskip("langchain")
    from langchain_google_genai import ChatGoogleGenerativeAI

    person = pydantic.create_model(
        "Person", name=str, city=(str, ""), __config__={"extra": "allow"}
    )
    gemini.script(Call("Person", args := {"name": "Bo", "birthday": "1 May"}))
    with install():
        (call,) = ChatGoogleGenerativeAI(model=MODEL).bind_tools([person]).invoke("go").tool_calls
    assert (call["name"], call["args"], len(gemini.requests)) == ("Person", args, 1)
