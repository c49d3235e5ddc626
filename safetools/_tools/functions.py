"""Makes the declaration of a Python function, a method or a partial."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Any

from safetools._schema.snapshot import members


def signature(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, which from Python 3.14 on would raise on a name that is undefined."""
    function = _bare(function)
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _bare(function: Callable[..., Any]) -> Callable[..., Any]:
    """A partial without the `__wrapped__` that would hide what it binds, or any other function."""
    inner = inspect.unwrap(function, stop=lambda each: isinstance(each, functools.partial))
    if not isinstance(inner, functools.partial):
        return function
    return functools.partial(_bare(inner.func), *inner.args, **inner.keywords)


def bound_keywords(function: Callable[..., Any]) -> Collection[str]:
    """The keywords that a partial has bound. Python would let a caller replace them."""
    bare = _bare(function)
    return bare.keywords if isinstance(bare, functools.partial) else ()


def declarable(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in for `function` that has only the parameters which a model may give.

    It has no return type, which may be undefined, or upset the SDK.
    """

    def stand_in() -> None: ...

    bound = bound_keywords(function)
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in signature(function).parameters.values()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL) and each.name not in bound
    ]
    named = function
    while isinstance(function, functools.partial):
        function = function.func
        named = named if hasattr(named, "__name__") else function
    if isinstance(function, type):
        raise TypeError("it is a class")
    functools.update_wrapper(stand_in, function)
    is_documented = not isinstance(named, functools.partial) or "__doc__" in vars(named)
    stand_in.__doc__ = named.__doc__ if is_documented else function.__doc__
    stand_in.__name__ = named.__name__
    stand_in.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation is not p.empty
    }
    stand_in.__annotations__ = typing.get_type_hints(stand_in, include_extras=True)
    vars(stand_in)["__signature__"] = inspect.Signature(parameters)
    return stand_in


def callable_fields(function: Callable[..., Any]) -> Mapping[str, Any]:
    """The declaration of a function, in JSON Schema, as the SDK makes it."""
    import pydantic
    from google.genai import types
    from pydantic_core import to_jsonable_python

    stand_in: Any = declarable(function)
    defaults = (each.default for each in signature(stand_in).parameters.values())
    if any(isinstance(default, pydantic.fields.FieldInfo) for default in defaults):
        raise TypeError("a default is a `Field`, which the function would get as the value")
    declare = types.FunctionDeclaration.from_callable_with_api_option
    if "use_json_schema" in signature(declare).parameters:
        declaration = declare(callable=stand_in, use_json_schema=True)
    else:  # the oldest SDKs make only a typed Schema, which loses aliases and constraints
        declaration = types.FunctionDeclaration(
            name=stand_in.__name__,
            description=inspect.cleandoc(stand_in.__doc__ or ""),
            parameters_json_schema=pydantic.TypeAdapter(stand_in).json_schema(),
        )
    # The SDK leaves defaults as they are, though a date or a model is not JSON.
    declaration.parameters_json_schema = to_jsonable_python(declaration.parameters_json_schema)
    return members(declaration) or {}
