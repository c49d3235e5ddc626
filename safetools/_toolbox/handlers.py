"""Functions that implement tools, behind one signature."""

import inspect
import json
import typing
from collections.abc import Callable
from typing import Any, NamedTuple

import pydantic

from safetools._names import quoted
from safetools._schema.node import Step

Arguments = dict[str, Any]


class WrongArguments(Exception):
    """Each fault is a path, in original names, and what is wrong there."""

    def __init__(self, faults: list[tuple[tuple[Step, ...], str]]) -> None:
        self.faults = faults


class Handler(NamedTuple):
    """`bind` turns arguments into a call that is ready to run, or raises `WrongArguments`."""

    bind: Callable[[Arguments], Callable[[], Any]]
    is_async: bool


def dict_handler(function: Callable[[Arguments], Any]) -> Handler:
    """Raises `TypeError` unless `function` can be called with one dict."""
    if not callable(function):
        raise TypeError(f"a handler must be callable, and {function!r} is not")
    name = getattr(function, "__qualname__", repr(function))
    advice = "a handler takes one dict; to have parameters by name, add the function as a tool"
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-ins have none
        pass
    else:
        try:
            (parameter,) = signature.bind({}).arguments
        except TypeError:
            raise TypeError(
                f"{name}{signature} cannot be called with one argument: {advice}"
            ) from None
        if signature.parameters[parameter].annotation in _NOT_A_DICT:
            raise TypeError(f"{name}{signature} does not take a dict: {advice}")
    return Handler(lambda args: lambda: function(args), _is_async(function))


_NOT_A_DICT = [form for kind in (str, int, float, bool, list) for form in (kind, kind.__name__)]


def callable_handler(function: Callable[..., Any]) -> Handler:
    """A Python callable gets each parameter as its annotated type."""
    hints = typing.get_type_hints(function, include_extras=True)
    everything = inspect.signature(function).parameters.values()
    parameters = {p.name: p for p in everything if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_others = any(p.kind is p.VAR_KEYWORD for p in everything)
    adapters = {name: pydantic.TypeAdapter(hints.get(name, Any)) for name in parameters}

    def bind(args: Arguments) -> Callable[[], Any]:
        faults: list[tuple[tuple[Step, ...], str]] = []
        keywords = dict(args)
        for name, value in args.items():
            if name not in parameters:
                faults += [] if takes_others else [((), f"{quoted(name)} is not a parameter")]
                continue
            try:  # as JSON, so that even a strict model reads its dates from text
                keywords[name] = adapters[name].validate_json(json.dumps(value))
            except pydantic.ValidationError as error:
                faults += (((name, *each["loc"]), each["msg"]) for each in error.errors())
        if faults:
            raise WrongArguments(faults)
        positional = [
            keywords.pop(p.name, p.default)
            for p in parameters.values()
            if p.kind is p.POSITIONAL_ONLY
        ]
        return lambda: function(*positional, **keywords)

    return Handler(bind, _is_async(function))


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )
