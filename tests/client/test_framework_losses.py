"""Under each framework of the manual a tool runs, and the next turn is lost whatever is retried."""

import asyncio
import contextlib
import importlib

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
    "altered": Call("pay", {"amont": 6}),
    "unexpected": Call("refund", {"amount": 5}),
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
    import pydantic

    payment = pydantic.create_model("pay", amount=int)
    client = importlib.import_module("instructor").from_provider(f"google/{MODEL}")
    messages = [{"role": "user", "content": "go"}]
    pay(client.create(messages=messages, response_model=payment).amount)
    return str(client.create(messages=messages, response_model=payment, max_retries=2))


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

    def pay(amount: int) -> str:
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


@pytest.mark.parametrize("loss", ["altered", "unexpected"])
def test_a_wrong_call_is_corrected_as_a_framework_would(gemini, framework, loss):
    def until_told(number, history):
        return "amont" not in history and "refund" not in history

    assert side_by_side(gemini, framework, loss, until_told)[1] in ("Paid.", "amount=5")


@pytest.mark.parametrize("loss", ["altered", "unexpected"])
def test_one_that_is_never_corrected_ends_in_a_sentence_or_an_error(gemini, framework, loss):
    plain, ours = side_by_side(gemini, framework, loss, lambda number, history: True)
    assert plain != "Paid."
    is_error = isinstance(ours, type)
    assert (
        isinstance(plain, type) if is_error else "not made" in ours or "malformed" in ours.lower()
    )
