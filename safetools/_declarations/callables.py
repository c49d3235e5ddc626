"""Python functions as tools."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from safetools._schema.snapshot import members


def declared(function: Callable[..., Any]) -> Mapping[str, Any]:
    """The declaration that the SDK makes of a function, which is the one that it would send."""
    from google.genai import types
    from pydantic_core import to_jsonable_python

    declaration = types.FunctionDeclaration.from_callable_with_api_option(
        callable=_without_result(function), use_json_schema=True
    )
    # The SDK leaves defaults as they are, though a date or a model is not JSON.
    declaration.parameters_json_schema = to_jsonable_python(declaration.parameters_json_schema)
    return members(declaration) or {}


def _without_result(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in for `function` with no return type, on some of which the SDK raises."""

    @functools.wraps(function)
    def stand_in() -> None: ...

    stand_in.__name__ = function.__name__  # `wraps` would pass over one that has no name
    signature = inspect.signature(function).replace(return_annotation=inspect.Signature.empty)
    vars(stand_in)["__signature__"] = signature
    return stand_in
