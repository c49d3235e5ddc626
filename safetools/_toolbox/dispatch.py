"""Runs the function calls of one turn: validates them all, and then calls their handlers."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from google.genai import types

from safetools._base.errors import AsyncHandlerError, NoHandlerError, ToolError
from safetools._base.log import log
from safetools._base.names import as_much_as_a_name, quoted
from safetools._guard.arguments import ArgumentsRefused, key_correction, unknown_tool
from safetools._guard.scope import NOT_MADE
from safetools._guard.turns.wrong_calls import NO_TURN, log_unknown_tool
from safetools._schema.patterns import Matcher
from safetools._toolbox.calls import AskedCall, read_calls
from safetools._toolbox.handlers import Handler
from safetools._toolbox.registered import ToolboxState
from safetools._toolbox.results import Answer
from safetools._tools.keys import is_client_search
from safetools._tools.shapes import read_tools

if TYPE_CHECKING:
    from google.genai.interactions import InteractionSSEEvent, Step

OnError = Callable[[Exception], str]
Calls = Iterable[types.FunctionCall | types.FunctionCallDict] | types.FunctionCall | None
Steps = Iterable["Step | InteractionSSEEvent | Mapping[str, Any]"]
Only = Iterable[str | types.Tool | types.ToolDict] | types.Tool | None


class Job(NamedTuple):
    """A call that is ready to run, or the reason why it will not be."""

    answer: Answer
    run: Callable[[], Any] = lambda: None
    is_async: bool = False
    refusal: str | None = None


def async_handler_error(call: types.FunctionCall) -> AsyncHandlerError:
    return AsyncHandlerError(
        f"the handler of {quoted(call.name)} is async; use `await toolbox.arespond(calls)`"
    )


def run_in_order(jobs: list[Job], on_error: OnError | None) -> list[Any]:
    parts: list[Any] = []
    try:
        for job in jobs:
            parts.append(_run(job, on_error))
    except Exception as error:
        vars(error)["finished_responses"] = parts
        raise
    return parts


def _run(job: Job, on_error: OnError | None) -> Any:
    if job.refusal:
        return job.answer.error(job.refusal)
    try:
        value = job.run()
        if inspect.iscoroutine(value):  # from a plain function that wraps an async one
            value.close()
            raise async_handler_error(job.answer.call)
        return job.answer.output(value)
    except Exception as error:
        return _failed(job.answer, error, on_error)


async def run_together(prepare: Callable[[], list[Job]], on_error: OnError | None) -> list[Any]:
    jobs = (await _in_a_thread(prepare)).result()  # validating can take long, and runs users' code
    # Every handler is waited for: one that is left running would act behind the caller's back.
    ended = await asyncio.gather(*(_arun(job, on_error) for job in jobs), return_exceptions=True)
    parts = [part for part in ended if not isinstance(part, BaseException)]
    for outcome in ended:
        if isinstance(outcome, BaseException):
            vars(outcome)["finished_responses"] = parts
            raise outcome
    return parts


async def _arun(job: Job, on_error: OnError | None) -> Any:
    if job.refusal:
        return job.answer.error(job.refusal)

    def run_plain() -> Any:
        value = job.run()
        return value if inspect.isawaitable(value) else job.answer.output(value)

    try:
        outcome = job.run() if job.is_async else (await _in_a_thread(run_plain)).result()
        return job.answer.output(await outcome) if inspect.isawaitable(outcome) else outcome
    except Exception as error:
        return _failed(job.answer, error, on_error)
    except (SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        return _failed(job.answer, _as_exception(error), on_error)


class _Result(NamedTuple):
    """A result or an exception. A future cannot carry every exception: not `StopIteration`."""

    value: Any
    error: Exception | None

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


async def _in_a_thread(work: Callable[[], Any]) -> _Result:
    """Run `work` in a thread of its own, so that it never queues behind work that hangs."""

    def attempt() -> _Result:
        try:
            return _Result(work(), None)
        except BaseException as error:
            return _Result(None, error if isinstance(error, Exception) else _as_exception(error))

    executor = ThreadPoolExecutor(1, "safetools-handler")
    future = executor.submit(contextvars.copy_context().run, attempt)
    executor.shutdown(wait=False)
    return await asyncio.wrap_future(future)


def _as_exception(error: BaseException) -> Exception:
    """An ordinary exception for `SystemExit` and its like, which in a task end the event loop."""
    wrapped = RuntimeError(f"the handler raised {type(error).__name__}")
    wrapped.__cause__ = error
    return wrapped


def _failed(answer: Answer, error: Exception, on_error: OnError | None) -> Any:
    is_meant = isinstance(error, ToolError)
    about = {"tool": answer.call.name, "error": type(error).__name__}  # its text may hold a value
    log("info" if is_meant else "warning", "safetools.handler_failed", **about)
    if is_meant:
        return answer.error(str(error))
    if on_error is None or isinstance(error, AsyncHandlerError):
        raise error
    return answer.error(str(on_error(error)))


class Dispatch:
    """The calls of one turn, each with its handler, or with none if its tool may not be called."""

    def __init__(self, calls: Calls | Steps, contents: ToolboxState, only: Only) -> None:
        self._contents = contents
        self._allowed: Container[str] = contents.functions if only is None else {*_names(only)}
        self._calls = [
            (self._answer(asked), self._handler(asked.call)) for asked in read_calls(calls)
        ]

    def _answer(self, asked: AskedCall) -> Answer:
        tool = self._contents.functions.get(asked.call.name or "")
        return Answer(*asked, is_search=bool(tool and is_client_search(tool.written)))

    def _handler(self, call: types.FunctionCall) -> Handler | None:
        name = call.name or ""
        if name not in self._allowed or name not in self._contents.functions:
            return None
        if handler := self._contents.handler_of(name):
            return handler
        raise NoHandlerError(
            f"{quoted(name)} has no handler; add one with @toolbox.handler({quoted(name)}), or one "
            "for all such tools with @toolbox.fallback"
        )

    def refuse_async_handlers(self) -> None:
        for answer, handler in self._calls:
            if handler and handler.is_async:
                raise async_handler_error(answer.call)

    def jobs(self) -> list[Job]:
        matcher = Matcher()
        return [
            self._job(answer, handler, matcher) if handler else self._unknown(answer)
            for answer, handler in self._calls
        ]

    def _job(self, answer: Answer, handler: Handler, matcher: Matcher) -> Job:
        call = answer.call
        if call.partial_args or call.will_continue:
            raise ValueError(f"the call to {quoted(call.name)} is only a piece of a streamed one")
        parameters = self._contents.functions[call.name or ""].parameters
        try:
            args = parameters.accept(call.args or {}, matcher)
            try:
                return Job(answer, handler.bind(args), handler.is_async)
            except ArgumentsRefused as wrong:
                raise parameters.in_wire_names(wrong, matcher) from None
        except ArgumentsRefused as wrong:
            paths = parameters.for_the_log(wrong, matcher)
            log("warning", "safetools.arguments_refused", tool=call.name, paths=paths)
            return Job(answer, refusal=parameters.for_the_model(wrong))

    def _unknown(self, answer: Answer) -> Job:
        """The answer to a call that may not run, such as one that the guard has renamed."""
        given, tools = answer.call.name or "", self._contents.known.by_name
        name = given if given in tools else given.removeprefix(NOT_MADE)
        if name != given and name in tools and name in self._allowed:
            args = answer.call.args or {}
            if words := key_correction(tools[name], args, Matcher(), keys_only=False):
                return Job(answer, refusal=words)
        log_unknown_tool(NO_TURN, name if name in tools else as_much_as_a_name(name, tools))
        choices = (
            tools[each].plan.name for each in tools if each in self._allowed and each != name
        )
        # A tool that is withheld must look like one that does not exist, under the name as written.
        written = tools[name].plan.name if name in tools else name
        return Job(answer, refusal=unknown_tool(written, choices))


def _names(only: Any) -> Iterator[str]:
    for each in [only] if isinstance(only, str | dict | types.Tool) else only:
        if isinstance(each, str):
            yield each
        elif isinstance(each, types.Tool):
            yield from (function.name or "" for function in each.function_declarations or ())
        elif (tools := read_tools(each)).findings:
            raise TypeError(f"`only` takes names, or tools as `select` gives them, not {each!r}")
        else:
            yield from (declaration.name for declaration in tools.declarations)
