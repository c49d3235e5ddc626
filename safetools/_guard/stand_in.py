"""The stand-in that carries an MCP tool's schema through the SDK's conversion, which would lose it.

It is made above the SDK, and unpacked at the exit below it.
"""

from typing import Any

from safetools._base.errors import UnsupportedSDKError
from safetools._base.fields import Json, get, without
from safetools._base.names import quoted
from safetools._check.placement import JSON_FIELD
from safetools._tools.keys import SCHEMA_KEYS

_MARK = "safetools:input-schema"


def stand_in(schema: Any) -> Json:
    """A schema that the SDK converts without loss, with the real one hidden in its `default`.

    Its description marks it too, so that the guard notices if a conversion drops the `default`.
    """
    return {"type": "object", "description": _MARK, "default": {_MARK: schema}}


def unpacked(declaration: Any) -> Any:
    """A declaration with the real schema in place of a stand-in, in whichever field that is."""
    for key in SCHEMA_KEYS if type(declaration) is dict else ():
        if key in declaration and (real := get(declaration[key], "default", _MARK)) is not None:
            return {**without(declaration, *SCHEMA_KEYS), JSON_FIELD: real}
    return declaration


def refuse_if_packed(declaration: Any) -> None:
    """Raise for a stand-in that could not be unpacked. It would pass for a tool with no keys."""
    if any(get(declaration, key, "description") == _MARK for key in SCHEMA_KEYS):
        raise UnsupportedSDKError(
            f"google-genai has converted the MCP tool {quoted(get(declaration, 'name'))} in a way "
            "that the guard cannot undo; add its session with `toolbox.add_mcp` instead"
        )
