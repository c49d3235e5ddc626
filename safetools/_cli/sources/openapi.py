"""The tools that FastMCP makes of an OpenAPI document, as `add_mcp` would get them.

FastMCP fetches no reference, and is given an HTTP client that reaches nothing.
"""

import asyncio
import contextlib
import functools
import json
import logging
import logging.handlers
import re
import sys
from collections.abc import Iterator
from typing import Any, NoReturn

from safetools._base.errors import SchemaError, ToolFileError
from safetools._base.fields import Json
from safetools._base.findings import Origin, Step
from safetools._base.rule_table import RULES, Defect
from safetools._check.rules.sets import dropped_operation
from safetools._files.documents import Unreadable
from safetools._files.loading import file_error
from safetools._tools import mcp_listing
from safetools._tools.declaration import ApiDocument, ToolSet, unreadable
from safetools._tools.shapes import read_tools
from safetools._tools.size import Size

# A path item's keys that stand for operations. FastMCP reads the first eight.
_METHODS = (
    *("get", "put", "post", "delete", "options", "head", "patch", "trace"),
    *("query", "additionalOperations", "$ref"),
)
_LONGEST_CAUSE = 300

Place = tuple[Step, ...]
Operation = tuple[str, str]  # a path, and one of `_METHODS`


def read_api(document: ApiDocument) -> ToolSet:
    content, origin = document
    if past_limit := Size().add(ToolSet(builtins=[(content, origin)])):
        raise SchemaError([past_limit])
    if "openapi" not in content:
        hint = "convert it to OpenAPI 3 first, for example with `swagger2openapi`"
        raise file_error(origin.file, Unreadable("FastMCP does not read Swagger 2", hint))
    made: dict[str, Operation] = {}
    try:
        import fastmcp  # noqa: F401 (it sets up its logging now)
    except ImportError as error:
        message = f"checking an OpenAPI document needs FastMCP ({error})"
        hint = "install safetools with its `openapi` extra"
        raise file_error(origin.file, Unreadable(message, hint)) from None
    tools = ToolSet()
    with _complaints() as complaints:
        try:
            listed = _tools_of(content, made)
        except Exception as error:
            faults = _invalid_values(error, content)
            complaints.clear()  # they are pydantic's own text of these faults
            try:
                listed = _tools_of(functools.reduce(_without, faults, content), made)
            except Exception:
                listed = []
            if not listed:
                raise _unreadable(error, faults, origin) from None
            hint = "FastMCP refuses the whole document until this is changed"
            tools.findings += (
                unreadable(
                    Defect(
                        f"FastMCP cannot read {_described(*fault)}", hint, origin.below(*fault[0])
                    )
                )
                for fault in faults.items()
            )
    for tool in listed:
        operation = made[tool["name"]]
        read_tools(mcp_listing.declaration(tool), _place(origin, operation), tools)
        tools.operations[tool["name"]] = _named(operation)
    causes = list(dict.fromkeys(record.getMessage()[:_LONGEST_CAUSE] for record in complaints))
    defects = _dropped(document, {made[tool["name"]] for tool in listed}, causes)
    tools.findings += map(RULES["dropped-operation"].finding, defects)
    if not tools.declarations:
        nothing = Unreadable("FastMCP makes no tool of this document", "it reads those in `paths`")
        raise ToolFileError([*file_error(origin.file, nothing).findings, *tools.findings])
    return tools.served()


def _tools_of(content: Json, made: dict[str, Operation]) -> list[Json]:
    _show_progress("FastMCP is reading the document")
    try:
        return asyncio.run(_list_tools(content, made))
    finally:
        _show_progress("")


def _show_progress(text: str) -> None:
    """Rewrite one line of a terminal, since a large document takes a minute."""
    if sys.stderr.isatty():
        print(f"\r{text:60}\r", end="", file=sys.stderr, flush=True)


async def _list_tools(content: Json, made: dict[str, Operation]) -> list[Json]:
    import fastmcp
    import httpx2

    def note(route: Any, tool: Any) -> None:
        made[tool.name] = route.path, route.method.lower()
        _show_progress(f"FastMCP has made {len(made):,} tools")

    def refuse(request: Any) -> NoReturn:
        raise RuntimeError("the lint sends no request")

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(refuse), trust_env=False)
    server = fastmcp.FastMCP.from_openapi(
        content, http, mcp_component_fn=note, validate_output=False
    )
    async with fastmcp.Client(server) as session:
        return await mcp_listing.list_tools(session)


@contextlib.contextmanager
def _complaints() -> Iterator[list[logging.LogRecord]]:
    """What FastMCP logs in this block, which is all that it says of what it drops."""
    logger, keeper = logging.getLogger("fastmcp"), logging.handlers.BufferingHandler(sys.maxsize)
    before = logger.handlers, logger.level, logger.propagate
    logger.handlers, logger.propagate = [keeper], False
    logger.setLevel(logging.WARNING)
    try:
        yield keeper.buffer
    finally:
        logger.handlers, level, logger.propagate = before
        logger.setLevel(level)


def _dropped(document: ApiDocument, made: set[Operation], causes: list[str]) -> Iterator[Defect]:
    content, origin = document
    items = {
        path: item
        for path, item in (content.get("paths") or {}).items()
        if isinstance(item, dict) and not path.startswith("x-")
    }
    written = [(path, key) for path, item in items.items() for key in _METHODS if key in item]
    unexplained = dict.fromkeys(causes)
    for operation in written:
        path, key = operation
        text = json.dumps([items[path][key], items[path].get("parameters")]) if causes else ""
        own = [each for each in causes if _is_about(each, operation, text)]
        unexplained = {each: None for each in unexplained if each not in own}
        place = _place(origin, operation)
        if operation not in made:
            cause = own[0] if own else f"it does not read `{key}` there"
            yield dropped_operation(_named(operation), cause, place)
        elif own:
            yield dropped_operation(f"a part of {_named(operation)}", own[0], place)
    for cause in unexplained:
        yield dropped_operation("a part of the document", cause, origin)


def _is_about(cause: str, operation: Operation, text: str) -> bool:
    """Whether a complaint names an operation, or a reference in its `text`."""
    references = (json.dumps(each) for each in re.findall(r"'([^']*[#/.][^']*)'", cause))
    is_named = re.search(rf"{re.escape(_named(operation))}[ :]", cause)
    return bool(is_named) or any(reference in text for reference in references)


def _named(operation: Operation) -> str:
    path, key = operation
    return f"{key.upper()} {path}" if key.isalpha() and key.islower() else f"operations of {path}"


def _place(origin: Origin, operation: Operation) -> Origin:
    """The place of an operation, for anything in its tool."""
    return Origin(origin.file, lambda steps: origin.locate(("paths", *operation)))


def _invalid_values(error: Exception, content: Json) -> dict[Place, str]:
    """The deepest places in the document that pydantic has refused, each with its reason.

    Its errors also name each alternative that it has tried, such as `Reference`.
    """
    found: dict[Place, str] = {}
    for each in error.__cause__.errors() if hasattr(error.__cause__, "errors") else ():  # type: ignore[union-attr]
        place: Place = ()
        value: Any = content
        for step in each["loc"]:
            is_item = type(value) is list and type(step) is int
            if is_item or (type(value) is dict and step in value):
                place, value = (*place, step), value[step]
        if type(value) is bool and each["type"] == "model_type":
            same = "{}" if value else '{"not": {}}'
            cause = f"it takes no `{json.dumps(value)}` as a schema, though OpenAPI 3.1 does"
            found.setdefault(place, f"{cause}; write `{same}`, which means the same")
        elif each["type"] == "model_type":
            found.setdefault(place, "it takes only a mapping there")
        elif each["type"] != "missing":
            found.setdefault(place, each["msg"])
        elif each["loc"][-1] != "$ref":
            found.setdefault(place, f"it has no `{each['loc'][-1]}`")
    outer = {place[:length] for place in found for length in range(len(place))}
    return {place: cause for place, cause in found.items() if place not in outer}


def _without(value: Any, place: Place) -> Any:
    """A copy of `value` without what is at `place`. An item is only emptied."""
    step, *rest = place
    copy = value.copy()
    if rest or type(value) is list:
        copy[step] = _without(value[step], tuple(rest)) if rest else {}
    else:
        del copy[step]
    return copy


def _described(place: Place, cause: str) -> str:
    return f"{'.'.join(map(str, place)) or 'the document'}: {cause}"


def _unreadable(error: Exception, faults: dict[Place, str], origin: Origin) -> ToolFileError:
    cause, place = str(error)[:_LONGEST_CAUSE], None
    if first := next(iter(faults.items()), None):
        cause, place = _described(*first), origin.locate(first[0])
    hint = "it takes valid OpenAPI 3.0 or 3.1, in one file"
    fault = Unreadable(f"FastMCP cannot read this document: {cause}", hint, place)
    return file_error(origin.file, fault)
