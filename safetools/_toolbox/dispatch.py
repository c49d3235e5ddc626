"""Runs the function calls of one turn: validates them all, and then calls their handlers."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pydantic
import pydantic_core
from google.genai import types

from safetools._base.errors import AsyncHandlerError, NoHandlerError, ToolError
from safetools._base.log import log
from safetools._base.names import as_much_as_a_name, quoted
from safetools._guard.arguments import ArgumentsRefused, key_correction, unknown_tool
from safetools._guard.scope import NOT_MADE
from safetools._guard.turns.wrong_calls import log_unknown_tool
from safetools._schema.patterns import Matcher
from safetools._toolbox.handlers import Handler
from safetools._toolbox.registered import ToolboxState
from safetools._toolbox.results import error_part, output_part
from safetools._tools.shapes import read_tools

OnError = Callable[[Exception], str]


Calls = Iterable[types.FunctionCall | types.FunctionCallDict] | types.FunctionCall | None
Only = Iterable[str | types.Tool | types.ToolDict] | types.Tool | None


class Job(NamedTuple):
    """A call that is ready to run, or the reason why it will not be."""

    call: types.FunctionCall
    run: Callable[[], Any] = lambda: None
    is_async: bool = False
    refusal: str | None = None


def async_handler_error(call: types.FunctionCall) -> AsyncHandlerError:
    return AsyncHandlerError(
        f"the handler of {quoted(call.name)} is async; use `await toolbox.arespond(calls)`"
    )


def run_in_order(jobs: list[Job], on_error: OnError | None) -> list[types.Part]:
    parts: list[types.Part] = []
    try:
        for job in jobs:
            parts.append(_run(job, on_error))
    except Exception as error:
        vars(error)["finished_responses"] = parts
        raise
    return parts


def _run(job: Job, on_error: OnError | None) -> types.Part:
    if job.refusal:
        return error_part(job.call, job.refusal)
    try:
        value = job.run()
        if inspect.iscoroutine(value):  # from a plain function that wraps an async one
            value.close()
            raise async_handler_error(job.call)
        return output_part(job.call, value)
    except Exception as error:
        return _failed(job.call, error, on_error)


async def run_together(
    prepare: Callable[[], list[Job]], on_error: OnError | None
) -> list[types.Part]:
    jobs = (await _in_a_thread(prepare)).result()  # validating can take long, and runs users' code
    # Every handler is waited for: one that is left running would act behind the caller's back.
    ended = await asyncio.gather(*(_arun(job, on_error) for job in jobs), return_exceptions=True)
    parts = [part for part in ended if isinstance(part, types.Part)]
    for outcome in ended:
        if isinstance(outcome, BaseException):
            vars(outcome)["finished_responses"] = parts
            raise outcome
    return parts


async def _arun(job: Job, on_error: OnError | None) -> types.Part:
    if job.refusal:
        return error_part(job.call, job.refusal)

    def run_plain() -> Any:
        value = job.run()
        return value if inspect.isawaitable(value) else output_part(job.call, value)

    try:
        outcome = job.run() if job.is_async else (await _in_a_thread(run_plain)).result()
        return output_part(job.call, await outcome) if inspect.isawaitable(outcome) else outcome
    except Exception as error:
        return _failed(job.call, error, on_error)
    except (SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        return _failed(job.call, _as_exception(error), on_error)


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


def _failed(call: types.FunctionCall, error: Exception, on_error: OnError | None) -> types.Part:
    is_meant = isinstance(error, ToolError)
    about = {"tool": call.name, "error": type(error).__name__}  # its text may hold a value
    log("info" if is_meant else "warning", "safetools.handler_failed", **about)
    if is_meant:
        return error_part(call, str(error))
    if on_error is None or isinstance(error, AsyncHandlerError):
        raise error
    return error_part(call, str(on_error(error)))


class Dispatch:
    """The calls of one turn, each with its handler, or with none if its tool may not be called."""

    def __init__(self, calls: Calls, contents: ToolboxState, only: Only) -> None:
        if isinstance(calls, types.GenerateContentResponse):
            raise TypeError("pass `response.function_calls`, not the response")
        self._contents = contents
        self._allowed: Container[str] = contents.functions if only is None else {*_names(only)}
        given = [calls] if isinstance(calls, types.FunctionCall) else calls or ()
        self._calls = [(call, self._handler(call)) for call in map(_as_call, given)]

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
        for call, handler in self._calls:
            if handler and handler.is_async:
                raise async_handler_error(call)

    def jobs(self) -> list[Job]:
        matcher = Matcher()
        return [
            self._job(call, handler, matcher) if handler else self._unknown(call)
            for call, handler in self._calls
        ]

    def _job(self, call: types.FunctionCall, handler: Handler, matcher: Matcher) -> Job:
        if call.partial_args or call.will_continue:
            raise ValueError(f"the call to {quoted(call.name)} is only a piece of a streamed one")
        parameters = self._contents.functions[call.name or ""].parameters
        try:
            args = parameters.accept(call.args or {}, matcher)
            try:
                return Job(call, handler.bind(args), handler.is_async)
            except ArgumentsRefused as wrong:
                raise parameters.in_wire_names(wrong, matcher) from None
        except ArgumentsRefused as wrong:
            paths = parameters.for_the_log(wrong, matcher)
            log("warning", "safetools.arguments_refused", tool=call.name, paths=paths)
            return Job(call, refusal=parameters.for_the_model(wrong))

    def _unknown(self, call: types.FunctionCall) -> Job:
        """The answer to a call that may not run, such as one that the guard has renamed."""
        given, tools = call.name or "", self._contents.known.by_name
        name = given if given in tools else given.removeprefix(NOT_MADE)
        if name != given and name in tools and name in self._allowed:
            args = call.args or {}
            if words := key_correction(tools[name], args, Matcher(), keys_only=False):
                return Job(call, refusal=words)
        log_unknown_tool(None, name if name in tools else as_much_as_a_name(name, tools))
        choices = (
            tools[each].plan.name for each in tools if each in self._allowed and each != name
        )
        # A tool that is withheld must look like one that does not exist, under the name as written.
        written = tools[name].plan.name if name in tools else name
        return Job(call, refusal=unknown_tool(written, choices))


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


def _as_call(call: Any) -> types.FunctionCall:
    if type(call) is types.FunctionCall:
        return call
    try:
        return types.FunctionCall.model_validate(call)
    except pydantic.ValidationError as error:
        faults: Any = [
            {
                "type": pydantic_core.PydanticCustomError(each["type"], each["msg"]),
                "loc": each["loc"],
                "input": None,
            }
            for each in error.errors()
        ]
    # Pydantic's own error shows the values, and would end up in a log.
    raise pydantic.ValidationError.from_exception_data("FunctionCall", faults, hide_input=True)
