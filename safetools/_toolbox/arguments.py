"""Checks a call's arguments, and words the faults for the model, which knows only wire names."""

import difflib
from collections.abc import Iterable
from typing import Any

from safetools._errors import TranslationError
from safetools._fields import keys_in
from safetools._names import quoted
from safetools._rename.plan import Plan
from safetools._rename.translate import dotted
from safetools._schema.graph import Graph
from safetools._schema.node import Step
from safetools._schema.patterns import Matcher
from safetools._schema.undeclared import undeclared_keys

_MOST_FAULTS = 10
_LONGEST_FAULT = 400

Fault = tuple[Iterable[Step], str]


def faults_in(args: dict[str, Any], plan: Plan, wire_graph: Graph | None) -> list[Fault]:
    """Arguments are valid exactly when their wire form is, so it is that which is validated."""
    from safetools._schema.validation import Validator  # `jsonschema` is slow to import

    try:
        wire_args = plan.to_wire(args)
        if wire_graph is None:
            return []
        errors = Validator(wire_graph, keys_in(wire_args)).errors(wire_args)
    except TranslationError:
        return [((), "the arguments are nested too deeply, or hold a key twice")]
    except RecursionError:
        return [((), "the arguments are nested too deeply to be checked")]
    faults: list[Fault] = [(error.absolute_path, error.message) for error in errors]
    for (*path, key), declared in undeclared_keys(wire_graph.root, wire_args, Matcher()):
        faults.append(
            (path, f"{quoted(key)} is not a declared property{closest(str(key), declared)}")
        )
    return faults


def wrong_arguments(plan: Plan, faults: list[Fault]) -> str:
    lines = []
    for path, message in faults[:_MOST_FAULTS]:
        if len(message) > _LONGEST_FAULT:  # the value comes first, and the reason last
            message = f"{message[:100]} ... {message[100 - _LONGEST_FAULT :]}"
        lines.append(f"- {place}: {message}" if (place := dotted(path)) else f"- {message}")
    return "\n".join([f"{plan.name} was not run. Call it again with these corrected:", *lines])


def unknown_tool(name: str, wire_names: Iterable[str]) -> str:
    bare = name.removeprefix("default_api").lstrip(".:")
    return f"There is no tool named {quoted(name)}{closest(bare, wire_names) or '.'}"


def closest(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name[:200], choices, n=1, cutoff=0.5)
    return f"; did you mean {quoted(close[0])}?" if close else ""
