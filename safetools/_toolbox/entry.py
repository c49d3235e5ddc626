"""What the toolbox keeps of each tool."""

import pickle
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pydantic
from google.genai import types

from safetools._check.sets import check_set
from safetools._check.tool import CheckedTool
from safetools._declarations.declaration import Origin, ToolSet, finding_at
from safetools._declarations.sdk_form import builtin_tool, function_declaration
from safetools._errors import raise_errors
from safetools._findings import Finding
from safetools._guard.known import log_renames
from safetools._locks import lazy
from safetools._policy import Policy
from safetools._schema.graph import Graph
from safetools._schema.snapshot import LimitError
from safetools._toolbox.handlers import Handler, callable_handler


@dataclass(frozen=True)
class Entry:
    """A function declaration, or a built-in tool, which has no `known`."""

    known: CheckedTool | None
    source: Hashable  # a file's path, an MCP session, or `None`
    origin: Origin | None
    handler: Handler | None  # that of a callable or an MCP tool
    _pickled: bytes

    def sdk_object(self) -> Any:
        """A copy for the caller to keep. These bytes are our own, and load far faster than a
        deep copy is made."""
        return pickle.loads(self._pickled)

    @lazy
    def wire_graph(self) -> Graph | None:
        declaration = self.known.declaration if self.known else None
        if self.known is None or declaration is None or not declaration.schema_keys:
            return None
        return Graph(
            self.known.plan.schema, typed=declaration.is_typed(declaration.schema_keys[-1])
        )


def entries_for(
    tools: ToolSet,
    policy: Policy,
    source: Callable[[Origin | None], Hashable],
    handlers: Mapping[str, Handler],
) -> tuple[list[Entry], list[Finding]]:
    """Lint an addition. Raises on errors, and returns the warnings."""
    checked, findings = check_set(tools, policy)
    raise_errors(findings)
    entries = []
    for each in checked:
        declaration = each.declaration
        origin, name = declaration.origin, declaration.name
        handler = (
            callable_handler(declaration.function) if declaration.function else handlers.get(name)
        )
        pickled = _pickled(function_declaration, declaration, findings, origin, name)
        log_renames(each)
        entries.append(
            Entry(each.detached(), source(origin), declaration.at("name"), handler, pickled)
        )
    for fields, origin in tools.builtins:
        pickled = _pickled(builtin_tool, fields, findings, origin, "")
        entries.append(Entry(None, source(origin), origin, None, pickled))
    raise_errors(findings)
    return entries, findings


def _pickled(
    build: Callable[[Any], types.FunctionDeclaration | types.Tool],
    written: Any,
    findings: list[Finding],
    origin: Origin | None,
    tool: str,
) -> bytes:
    try:
        return pickle.dumps(build(written))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (LimitError, RecursionError):
        cause = "it is too large or too deep"
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        cause = f"it is not plain data: {error}"
    message = f"the SDK cannot hold this tool ({cause})"
    findings.append(finding_at(origin, "malformed-schema", "error", tool=tool, message=message))
    return b""
