"""The rules about names."""

from collections.abc import Iterator

from safetools._names import (
    MAX_PROPERTY_LENGTH,
    MAX_TOOL_LENGTH,
    is_identifier,
    is_tool_name,
    quoted,
)
from safetools._policy import Policy, refusing_rule
from safetools._rename.aliases import cased_name, property_alias, tool_alias
from safetools._rules.table import Field, Grade, describe, github
from safetools._schema.graph import Graph
from safetools._schema.node import Node, Problem

describe(
    "keyword",
    "error",
    Field.BOTH,
    Grade.REPORTED,
    github("openclaw/openclaw/issues/143176"),
    github("vercel/ai/issues/4872"),
    github("google-gemini/gemini-cli/issues/3355"),
    github("google-gemini/gemini-cli/issues/12719"),
    text="""A property, at any depth, is a hard Python keyword such as `in`, `from` or `def`.

    The answer is HTTP 200, but the whole turn is malformed, or the key comes back as `from1_`.
    The digit can spread to other tools' keys. A keyword as an enum value does no harm.""",
)
describe(
    "reserved-word",
    "error",
    Field.BOTH,
    Grade.PRECAUTION,
    text="""A property is a soft keyword or another name with a meaning in a Python signature.

    These are `_ case match type lazy self cls args kwargs id input list dict object`. No failure
    has been found, and recorded requests with `id` succeeded. Allow single names, or ignore the
    rule.""",
)
describe(
    "invalid-property-name",
    "error",
    Field.BOTH,
    Grade.DOCUMENTED,
    "the docstring of google.genai.types.FunctionDeclaration.parameters",
    text="""A property is outside `[A-Za-z_][A-Za-z0-9_]{0,63}`.

    That is the documented form. No report of a failure has been found.""",
)
describe(
    "invalid-tool-name",
    "error",
    Field.NEITHER,
    Grade.DOCUMENTED,
    "the docstring of google.genai.types.FunctionDeclaration.name",
    github("diegosouzapw/OmniRoute/pull/13738"),
    text="A tool's name is outside `[A-Za-z_][A-Za-z0-9_.:-]{0,127}`, which gives a 400.",
)
describe(
    "duplicate-tool",
    "error",
    Field.NEITHER,
    Grade.REPORTED,
    github("rikkahub/rikkahub/issues/1311"),
    text="Two tools have one wire name, which gives a 400.",
)
describe(
    "name-collision",
    "error",
    Field.BOTH,
    Grade.OWN,
    text="""`case` or `rename` would give two keys of one object the same wire name.

    There would be no way back, so this rule cannot be ignored.""",
)
describe(
    "unsafe-rename",
    "error",
    Field.BOTH,
    Grade.OWN,
    text="""A rename would change which arguments are valid.

    For example, a `patternProperties` pattern matches the name but not its alias. This rule
    cannot be ignored.""",
)
describe(
    "unused-rename",
    "warning",
    Field.NEITHER,
    Grade.OWN,
    text="""An entry of `rename` or `rename_tools` matches nothing in the tools.

    `rename` takes names as they are after `case`. Only the lint reports this.""",
)


def refused_properties(graph: Graph, policy: Policy) -> Iterator[Problem]:
    """Lint each property's wire name. The nodes must have their aliases."""
    for node in graph.objects:
        aliases = node.aliases
        for name in node.properties:
            wire_name = aliases[name] if name in aliases else name  # noqa: SIM401 (a hot loop)
            if rule := refusing_rule(policy, wire_name):
                yield _refusal(rule, node, name, wire_name, policy)


def _refusal(rule: str, parent: Node, name: str, wire_name: str, policy: Policy) -> Problem:
    if rule == "keyword":
        defect = "is a Python keyword, which can turn Gemini's calls into text"
    elif rule == "reserved-word":
        defect = "has a meaning of its own in Python"
    elif is_identifier(wire_name):
        defect = f"is longer than {MAX_PROPERTY_LENGTH} characters"
    else:
        defect = "is not a name that Gemini documents: letters, digits and `_`, no leading digit"
    if wire_name != name:
        defect = f"would be sent as {quoted(wire_name)}, which {defect}"
    alias = property_alias(wire_name, parent.properties)
    hint = (
        f"pass rename={{{quoted(cased_name(name, policy))}: {quoted(alias)}}} or "
        f"auto_rename=True; your code still receives {quoted(name)}"
    )
    if rule == "reserved-word":
        hint = (
            f"this is a precaution, with no known failure: pass allow={{{quoted(wire_name)}}} or "
            f'ignore={{"reserved-word"}} to send it as it is, or {hint}'
        )
    return Problem(rule, parent.properties[name], defect, hint, name=name)


def refused_tool_name(name: str, wire_name: str) -> tuple[str, str] | None:
    """The message and hint of an `invalid-tool-name` finding."""
    if is_tool_name(wire_name):
        return None
    subject = "the tool's name" if wire_name == name else f"the wire name {quoted(wire_name)}"
    return (
        f"{subject} is not one that Gemini accepts: up to {MAX_TOOL_LENGTH} letters, digits and "
        "`_.:-`, beginning with a letter or `_`",
        f"pass rename_tools={{{quoted(name)}: {quoted(tool_alias(wire_name))}}} or "
        "auto_rename=True; your code still sees its own name",
    )
