"""Wraps each kind of function that implements a tool as a `Handler`."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pydantic

from safetools._base.names import counted, quoted
from safetools._guard.arguments import ArgumentsRefused, WrongArgument
from safetools._tools import functions

Arguments = dict[str, Any]
Fallback = Callable[[Any, Arguments], Any]


class Handler(NamedTuple):
    """What runs a tool.

    `bind` turns arguments into a call that is ready to run, or raises `ArgumentsRefused`.
    """

    bind: Callable[[Arguments], Callable[[], Any]]
    is_async: bool


def dict_handler(function: Callable[[Arguments], Any]) -> Handler:
    """A handler from a function of one dict. Raises `TypeError` for any other."""
    advice = "a handler takes one dict; to have parameters by name, add the function as a tool"
    _check_takes_dicts(function, 1, advice)
    return Handler(lambda args: lambda: function(args), _is_async(function))


def fallback_handlers(function: Fallback) -> Callable[[Mapping[str, Any]], Handler]:
    """A function that makes a handler of the fallback `function`, for any declaration."""
    _check_takes_dicts(function, 2, "a fallback takes the tool's declaration and its arguments")
    is_async = _is_async(function)
    return lambda tool: Handler(lambda args: lambda: function(tool, args), is_async)


def _check_takes_dicts(function: Callable[..., Any], count: int, advice: str) -> None:
    if not callable(function):
        raise TypeError(f"a handler must be callable, and {function!r} is not")
    try:
        signature = functions.signature(function)
    except ValueError:  # some built-ins have none
        return
    subject = f"{getattr(function, '__qualname__', repr(function))}{signature}"
    try:
        names = signature.bind(*[{}] * count).arguments
    except TypeError:
        arguments = counted(count, "argument")
        raise TypeError(f"{subject} cannot be called with {arguments}: {advice}") from None
    if any(signature.parameters[name].annotation in _NOT_A_DICT for name in names):
        raise TypeError(f"{subject} does not take a dict: {advice}")


_NOT_A_DICT = [form for kind in (str, int, float, bool, list) for form in (kind, kind.__name__)]


def callable_handler(function: Callable[..., Any]) -> Handler:
    """A handler that calls `function` with each argument converted to its annotated type."""
    stand_in = functions.declarable(function)
    hints = stand_in.__annotations__
    everything = functions.signature(function).parameters.values()
    parameters = functions.signature(stand_in).parameters
    bound = functions.bound_keywords(function)
    takes_others = any(p.kind is p.VAR_KEYWORD for p in everything)
    adapters = {name: pydantic.TypeAdapter(hints.get(name, Any)) for name in parameters}

    def bind(args: Arguments) -> Callable[[], Any]:
        wrong: list[WrongArgument] = []
        keywords = dict(args)
        for name, value in args.items():
            if name not in parameters:
                if name in bound or not takes_others:
                    wrong.append(WrongArgument((), f"{quoted(name)} is not a parameter", name))
                continue
            try:  # as JSON, so that even a strict model reads its dates from text
                keywords[name] = adapters[name].validate_json(json.dumps(value))
            except pydantic.ValidationError as error:
                wrong += (
                    WrongArgument((name, *each["loc"]), each["msg"]) for each in error.errors()
                )
        if wrong:
            raise ArgumentsRefused(wrong)
        positional = [
            keywords.pop(p.name, p.default) for p in everything if p.kind is p.POSITIONAL_ONLY
        ]
        return lambda: function(*positional, **keywords)

    return Handler(bind, _is_async(function))


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )
