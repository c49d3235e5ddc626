"""Answers the function calls of one turn."""

import asyncio
import copy
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pydantic
from google.genai import types

from safetools._errors import SafetoolsError, ToolError
from safetools._fields import keys_in
from safetools._names import quoted
from safetools._toolbox.arguments import Fault, faults_in, unknown_tool, wrong_arguments
from safetools._toolbox.entry import Entry
from safetools._toolbox.handlers import Handler, WrongArguments

OnError = Callable[[Exception], str]

_ANY: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(
    Any, config=pydantic.ConfigDict(ser_json_bytes="base64")
)


class NoHandlerError(SafetoolsError, LookupError):
    pass


class AsyncHandlerError(SafetoolsError, TypeError):
    def __str__(self) -> str:
        return f"the handler of {self.args[0]} is async; use `await toolbox.arespond(calls)`"


@dataclass
class _Job:
    call: types.FunctionCall
    run: Callable[[], Any]
    is_async: bool = False

    def succeeded(self, value: Any) -> types.Part:
        try:
            output = _ANY.dump_python(value, mode="json", by_alias=True)
        except ValueError as error:
            raise TypeError(
                f"the result of {quoted(self.call.name)} is not JSON: {error}"
            ) from error
        # Gemini 3 takes a `$ref` in a result for a reference to one of its parts, and gives a 400:
        # https://github.com/vercel/ai/issues/14369
        if "$ref" in keys_in(output):
            output = json.dumps(output, ensure_ascii=False)
        return self._part({"output": output})

    def failed(self, error: Exception, on_error: OnError | None) -> types.Part:
        if isinstance(error, ToolError):
            return self._part({"error": str(error)})
        if on_error is None or isinstance(error, AsyncHandlerError):
            raise error
        return self._part({"error": str(on_error(error))})

    def _part(self, response: dict[str, Any]) -> types.Part:
        result = types.FunctionResponse(id=self.call.id, name=self.call.name, response=response)
        return types.Part(function_response=result)


class Turn:
    """Every call is looked up and validated here, before any handler runs."""

    def __init__(
        self,
        calls: Iterable[types.FunctionCall] | None,
        entries: Mapping[str, Entry],
        handlers: Mapping[str, Handler],
    ) -> None:
        self._entries = entries
        self._handlers = handlers
        if isinstance(calls, types.GenerateContentResponse):
            raise TypeError("pass `response.function_calls`, not the response")
        given = [calls] if isinstance(calls, types.FunctionCall) else calls or ()
        self._calls = [types.FunctionCall.model_validate(call) for call in given]
        for call in self._calls:
            if call.name in entries and self._handler(call) is None:
                name = quoted(call.name)
                raise NoHandlerError(
                    f"{name} has no handler; add one with @toolbox.handler({name})"
                )

    def run(self, on_error: OnError | None) -> list[types.Part]:
        for call in self._calls:
            if (handler := self._handler(call)) and handler.is_async:
                raise AsyncHandlerError(quoted(call.name))
        return [_run(job, on_error) for job in self._jobs()]

    async def run_concurrently(self, on_error: OnError | None) -> list[types.Part]:
        jobs = await asyncio.to_thread(self._jobs)  # validation can be slow
        # Every handler is waited for: one that is left running would act behind the caller's back.
        ended = await asyncio.gather(
            *(_arun(job, on_error) for job in jobs), return_exceptions=True
        )
        for outcome in ended:
            if isinstance(outcome, BaseException):
                raise outcome
        return [part for part in ended if isinstance(part, types.Part)]

    def _handler(self, call: types.FunctionCall) -> Handler | None:
        entry = self._entries.get(call.name or "")
        return self._handlers.get(call.name or "", entry.handler) if entry else None

    def _jobs(self) -> list[_Job]:
        return [self._job(call) for call in self._calls]

    def _job(self, call: types.FunctionCall) -> _Job:
        entry, handler = self._entries.get(call.name or ""), self._handler(call)
        if entry is None or entry.known is None or handler is None:
            wire_names = (each.known.plan.name for each in self._entries.values() if each.known)
            return _refused(call, unknown_tool(call.name or "", wire_names))
        plan = entry.known.plan
        if call.partial_args or call.will_continue:
            raise ValueError(f"the call to {quoted(call.name)} is only a piece of a streamed one")
        faults: list[Fault] = faults_in(call.args or {}, plan, entry.wire_graph)
        if not faults:
            try:  # on a copy, so that a handler cannot change the call in the chat's history
                return _Job(call, handler.bind(copy.deepcopy(call.args or {})), handler.is_async)
            except WrongArguments as wrong:
                faults = [
                    (plan._translator.path(at, to_wire=True), why) for at, why in wrong.faults
                ]
        return _refused(call, wrong_arguments(plan, faults))


def _refused(call: types.FunctionCall, text: str) -> _Job:
    def refuse() -> None:
        raise ToolError(text)

    return _Job(call, refuse)


def _run(job: _Job, on_error: OnError | None) -> types.Part:
    try:
        value = job.run()
        if inspect.iscoroutine(value):  # from a plain function that wraps an async one
            value.close()
            raise AsyncHandlerError(quoted(job.call.name))
        return job.succeeded(value)
    except Exception as error:
        return job.failed(error, on_error)


async def _arun(job: _Job, on_error: OnError | None) -> types.Part:
    try:
        value = job.run() if job.is_async else await asyncio.to_thread(job.run)
        return job.succeeded(await value if inspect.isawaitable(value) else value)
    except Exception as error:
        return job.failed(error, on_error)
