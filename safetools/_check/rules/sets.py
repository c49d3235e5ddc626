"""The rules about several tools together, such as two with one name."""

from collections.abc import Container, Iterable, Iterator

from safetools._base.findings import Origin
from safetools._base.names import quoted
from safetools._base.policy import Policy
from safetools._base.rule_table import Defect, Grade, Subject, github, rule
from safetools._check.rename.translate import Plan
from safetools._tools.declaration import PassedOver

MAX_TOOLS = 512


@rule(
    "duplicate-tool",
    "error",
    Grade.REPORTED,
    github("rikkahub/rikkahub/issues/1311"),
    github("ai-dashboad/flutter-skill/issues/32"),
    subject=Subject.SET,
    on_requests=True,
    is_about_names=True,
)
def duplicate_tool(tools: Iterable[tuple[Plan, Origin | None]]) -> Iterator[Defect]:
    """Two tools have one wire name, which gives a 400."""
    first: dict[str, tuple[Plan, Origin | None]] = {}
    for tool in tools:
        if (earlier := first.setdefault(tool[0].name, tool)) is tool:
            continue
        (later, origin), name = tool, tool[0].original_name
        message = "another tool has this name"
        if earlier[0].original_name != name:
            other = quoted(earlier[0].original_name)
            message = f"would be sent as {quoted(later.name)}, and so would {other}"
        message += f", at {earlier[1]}" if earlier[1] else ""
        yield Defect(message, "remove or rename one of the two", origin, name, name)


@rule(
    "too-many-tools",
    "error",
    Grade.DOCUMENTED,
    "the docstring of google.genai.types.Tool.function_declarations",
    github("google-gemini/gemini-cli/issues/19083"),
    subject=Subject.SET,
)
def too_many_tools(count: int, origin: Origin | None) -> Iterator[Defect]:
    """One set has over 512 tools.

    A toolbox may hold more, and refuses to hand out more at once.
    """
    if count > MAX_TOOLS:
        hint = "send a part of them with each request, for example with `toolbox.select`"
        yield Defect(f"there are {count} tools, and a request may have {MAX_TOOLS}", hint, origin)


@rule("unused-rename", "warning", Grade.OWN, subject=Subject.SET)
def unused_rename(
    policy: Policy, properties: Container[str], tools: Container[str]
) -> Iterator[Defect]:
    """An entry of `rename` or `rename_tools` matches nothing in the tools.

    `rename` takes names as they are after `case`. Only the lint reports this.
    """
    hint = "remove the entry, or correct it: it maps your name to the one that Gemini sees"
    if policy.case:
        hint += "; `rename` takes names as they are after `case`"
    for option, noun, used in (("rename", "property", properties), ("rename_tools", "tool", tools)):
        for name in getattr(policy, option):
            if name not in used:
                message = f"`{option}` has {quoted(name)}, and no {noun} has that name"
                yield Defect(message, hint, name=name)


@rule("unchecked-file", "warning", Grade.OWN, subject=Subject.SET)
def unchecked_file(passed_over: Iterable[PassedOver]) -> Iterator[Defect]:
    """A file, or a part of one, is passed over although it seems to declare functions.

    It has a key such as `functionDeclarations` or `inputSchema`, but its extension or its layout
    is not one that safetools reads. Or it is an OpenAPI document, which must be named to be linted.
    A file in a folder gets it too if nothing but `name` and `description` says that it has tools,
    whether it is then loaded or not.
    """
    for file, key, is_partly_read in passed_over:
        if key == "openapi":
            hint = (
                "to check its operations, name it: `safetools lint FILE`, with the `openapi` extra"
            )
            yield Defect("this OpenAPI document is not checked", hint, Origin(file))
        elif key == "description":
            message = "this file is taken for tools by `name` and `description` alone"
            hint = "if it is one, add `parameters: {type: object, properties: {}}`; if not, move it"
            yield Defect(message, hint, Origin(file))
        elif key:
            message = f"this file has {quoted(key)} where it is not read, so that is not checked"
            hint = "list the tools, with JSON Schemas, at the top of a file or under its `tools`"
            hint += "" if is_partly_read else ", and give the file the extension of its format"
            yield Defect(message, hint, Origin(file))


@rule("dropped-operation", "warning", Grade.OWN, subject=Subject.SET)
def dropped_operation(operation: str, cause: str, origin: Origin) -> Defect:
    """FastMCP makes no tool of an operation in an OpenAPI document, or leaves out a part of one.

    What it drops is not checked, and a model cannot use it.
    """
    hint = "correct the document, and put whatever it refers to into it"
    return Defect(f"FastMCP drops {operation}: {cause}", hint, origin)
