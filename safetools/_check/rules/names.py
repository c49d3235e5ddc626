"""The rules about a property's name. Which names they refuse is part of the stored format."""

from collections.abc import Iterator

from safetools._base.names import KEYWORDS, MAX_PROPERTY_LENGTH, RESERVED, is_identifier, quoted
from safetools._base.policy import Policy
from safetools._base.rule_table import Grade, Rule, Subject, github, name_defects, rule
from safetools._check.rename.aliases import cased_name, property_alias
from safetools._check.rename.renaming import Aliases
from safetools._schema.graph import Graph
from safetools._schema.node import Node, NodeDefect


@rule(
    "keyword",
    "error",
    Grade.REPORTED,
    github("openclaw/openclaw/issues/143176"),
    github("vercel/ai/issues/4872"),
    github("google-gemini/gemini-cli/issues/3355"),
    github("google-gemini/gemini-cli/issues/12719"),
    subject=Subject.NAME,
    is_about_names=True,
    is_cured_by_alias=True,
)
def keyword(name: str) -> str | None:
    """A property, at any depth, is a hard Python keyword such as `in`, `from` or `def`.

    The answer is HTTP 200, but the whole turn is malformed, or the key comes back as `from1_`.
    The digit can spread to other tools' keys. A keyword as an enum value does no harm.
    """
    if name in KEYWORDS:
        return "is a Python keyword, which can turn Gemini's calls into text"
    return None


@rule(
    "reserved-word",
    "error",
    Grade.PRECAUTION,
    subject=Subject.NAME,
    is_about_names=True,
    is_cured_by_alias=True,
)
def reserved_word(name: str) -> str | None:
    """A property is a soft keyword or another name with a meaning in a Python signature.

    These are `_ case match type lazy self cls args kwargs id input list dict object`. No failure
    has been found, and recorded requests with `id` succeeded. Allow single names, or ignore the
    rule.
    """
    if name in RESERVED and name not in KEYWORDS:
        return "has a meaning of its own in Python"
    return None


@rule(
    "invalid-property-name",
    "error",
    Grade.DOCUMENTED,
    "the docstring of google.genai.types.FunctionDeclaration.parameters",
    subject=Subject.NAME,
    is_about_names=True,
    is_cured_by_alias=True,
)
def invalid_property_name(name: str) -> str | None:
    """A property is outside `[A-Za-z_][A-Za-z0-9_]{0,63}`.

    That is the documented form. No report of a failure has been found, so on a request it is logged
    once, and sent.
    """
    if not is_identifier(name):
        return "is not a name that Gemini documents: letters, digits and `_`, no leading digit"
    if len(name) > MAX_PROPERTY_LENGTH:
        return f"is longer than {MAX_PROPERTY_LENGTH} characters"
    return None


def refused_names(
    graph: Graph, aliases: Aliases, policy: Policy
) -> Iterator[tuple[Rule, NodeDefect]]:
    """Run the rules about names on each property's wire name, in the order of the schema."""
    for node in graph.objects:
        own = aliases.get(node, {})
        for name in node.properties:
            wire_name = own.get(name, name)
            for broken, defect in name_defects(wire_name):
                if wire_name not in policy.allow and broken.name not in policy.ignore:
                    if wire_name != name:
                        defect = f"would be sent as {quoted(wire_name)}, which {defect}"
                    hint = _hint(broken, node, name, wire_name, policy)
                    yield broken, NodeDefect(node.properties[name], defect, hint, name=name)


def _hint(broken: Rule, parent: Node, name: str, wire_name: str, policy: Policy) -> str:
    alias = property_alias(wire_name, parent.properties)
    automatic = " or auto_rename=True" if broken.severity == "error" else ""
    hint = (
        f"pass rename={{{quoted(cased_name(name, policy))}: {quoted(alias)}}}{automatic}; "
        f"your code still receives {quoted(name)}"
    )
    if broken.grade is not Grade.PRECAUTION:
        return hint
    return (
        f"this is a precaution, with no known failure: pass allow={{{quoted(wire_name)}}} or "
        f'ignore={{"{broken.name}"}} to send it as it is, or {hint}'
    )
