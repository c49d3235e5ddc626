"""Validates and coerces a call's arguments, and tells the model what is wrong with them.

The toolbox does so for each call. The guard only borrows the words, to correct a wrong call.
"""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from safetools._base.errors import TranslationError
from safetools._base.names import did_you_mean, quoted, shortened
from safetools._check.altered_keys import altered_keys
from safetools._check.rename.translate import dotted, masked
from safetools._check.tool import CheckedTool
from safetools._files.json_documents import strict_loads
from safetools._schema.assertions import is_exact_integer
from safetools._schema.graph import Graph
from safetools._schema.node import Step
from safetools._schema.outline import Outline, Outlines, steps_of
from safetools._schema.patterns import Matcher
from safetools._schema.validation import MOST_VIOLATIONS, OutOfTime, Validator

_LONGEST_MESSAGE = 400
_MOST_ROUNDS = 5  # a text may hold another, under a key that has yet to be translated
_ABOUT_A_KEY = ("required", "dependentRequired", "additionalProperties", "propertyNames")


_TYPES_IN_TEXT = {dict: "object", list: "array", int: "integer", float: "integer"}  # or number
_MOST_DOUBTS = 50  # each costs two validations of the whole call


class WrongArgument(NamedTuple):
    """What is wrong at `path`. `key` is set if that is a key below it, missing or unwanted."""

    path: Sequence[Step]
    message: str
    key: Step | None = None


class ArgumentsRefused(Exception):
    """Arguments that no handler may get."""

    def __init__(self, arguments: Iterable[WrongArgument]) -> None:
        self.arguments = list(itertools.islice(arguments, MOST_VIOLATIONS))


class ArgumentChecker:
    """Checks arguments against one tool's schema. Safe across threads.

    It validates them in wire names, so that its errors use the names that the model knows.
    """

    def __init__(self, tool: CheckedTool) -> None:
        self._tool = tool
        self._plan = tool.plan
        graph = tool.graph
        if graph and tool.plan.schema is not graph.schema:
            graph = Graph(tool.plan.schema, typed=graph.typed)
        self._validator = Validator(graph or Graph(True))
        self._outlines = Outlines(self._validator.graph)
        lists_its_keys = graph is None or "properties" in graph.root.schema
        self._has_closed_root = lists_its_keys and not self._outlines.root.admits_others

    def accept(
        self, args: dict[str, Any], matcher: Matcher, only_keys: Container[object] | None = None
    ) -> dict[str, Any]:
        """A coerced copy of `args`. Raises `ArgumentsRefused`, in wire names.

        With `only_keys`, an undeclared key is refused only if it is one of those.
        """
        translate, root = self._plan._translate, self._outlines.root

        def count_violations() -> int:
            return len(self._validator.violations(wire, matcher))

        try:
            wire = translate(args, to_wire=True, matcher=matcher)
            coerce_whole_floats(wire, root, matcher)
            violations = self._validator.violations(wire, matcher)
            for _ in range(_MOST_ROUNDS):
                if not (violations and coerce_json_texts(wire, root, matcher, count_violations)):
                    break
                # In a text too, a model that writes an original name is understood.
                original = translate(wire, to_wire=False, matcher=matcher)
                wire = translate(original, to_wire=True, matcher=matcher)
                coerce_whole_floats(wire, root, matcher)
                violations = self._validator.violations(wire, matcher)
        except TranslationError:
            problem = "the arguments are nested too deeply, or hold a key twice"
            raise ArgumentsRefused([WrongArgument((), problem)]) from None
        except OutOfTime:
            problem = "the keys or texts are too many or too long to be checked against patterns"
            raise ArgumentsRefused([WrongArgument((), problem)]) from None
        except RecursionError:
            problem = "the arguments are nested too deeply to be checked"
            raise ArgumentsRefused([WrongArgument((), problem)]) from None
        wrong = [
            WrongArgument(
                each.path, each.message, each.operand if each.keyword in _ABOUT_A_KEY else None
            )
            for each in violations
        ]
        undeclared = self._undeclared(wire, matcher)
        refused = (each for each in undeclared if only_keys is None or each.key in only_keys)
        wrong += itertools.islice(refused, MOST_VIOLATIONS)
        if wrong:
            raise ArgumentsRefused(wrong)
        args = translate(wire, to_wire=False, matcher=matcher) if self._tool.wire_fields else wire
        for path, key, *_ in altered_keys(self._tool, args, matcher):
            mangled = WrongArgument(path, f"{quoted(key)} is a misspelling of a property", key)
            raise self.in_wire_names(ArgumentsRefused([mangled]), matcher)
        return args

    def _undeclared(self, wire: dict[str, Any], matcher: Matcher) -> Iterator[WrongArgument]:
        for path, key, _, outline in self._outlines.unnamed_keys(wire, matcher):
            if outline.is_closed or (self._has_closed_root and not path):
                guess = did_you_mean(str(key), outline.declared)
                yield WrongArgument(path, f"{quoted(key)} is not a declared property{guess}", key)

    def in_wire_names(self, wrong: ArgumentsRefused, matcher: Matcher) -> ArgumentsRefused:
        translate = self._plan._translator.path
        return ArgumentsRefused(
            each._replace(path=translate(each.path, to_wire=True, matcher=matcher))
            for each in wrong.arguments
        )

    def for_the_model(self, wrong: ArgumentsRefused) -> str:
        lines = []
        for path, message, _ in wrong.arguments:
            message = shortened(message, _LONGEST_MESSAGE)
            lines.append(f"- {place}: {message}" if (place := dotted(path)) else f"- {message}")
        headline = f"{self._plan.name} was not run. Call it again with these corrected:"
        return "\n".join([headline, *dict.fromkeys(lines)])

    def for_the_log(self, wrong: ArgumentsRefused, matcher: Matcher) -> list[str]:
        """The paths in original names. A key that is not declared may be user data, and is `*`."""
        paths = []
        for path, _, key in wrong.arguments:
            steps = [*path] if key is None else [*path, key]
            steps = self._plan._translator.path(steps, to_wire=False, matcher=matcher)
            paths.append(dotted(masked(steps, self._tool.property_names)))
        return list(dict.fromkeys(paths))


def key_correction(tool: CheckedTool, args: Any, matcher: Matcher, *, keys_only: bool) -> str:
    """What the model is told of arguments that have a wrong key, or `""` if they have none.

    A spare key is not mentioned, since the model would drop it, and the application may want it.
    `keys_only` is for arguments whose values are not known.
    """
    if not (wrong_keys := {each.key for each in altered_keys(tool, args, matcher)}):
        return ""
    checker = ArgumentChecker(tool)
    try:
        checker.accept(args, matcher, only_keys=wrong_keys)
    except ArgumentsRefused as refused:
        wrong = (each for each in refused.arguments if not keys_only or each.key is not None)
        return checker.for_the_model(ArgumentsRefused(wrong))
    return ""


def unknown_tool(name: str, wire_names: Iterable[str]) -> str:
    """What the model is told of a tool that it may not call."""
    bare = name.removeprefix("default_api").lstrip(".:")
    return f"There is no tool named {quoted(name)}{did_you_mean(bare, wire_names) or '.'}"


class _Parsed(NamedTuple):
    """A text that has been replaced by what it says."""

    container: Any
    step: Step
    text: str
    is_certain: bool  # whether no branch of the schema could have taken the text


def coerce_whole_floats(args: Any, outline: Outline, matcher: Matcher) -> None:
    """Make integers of whole floats, in place.

    See https://github.com/langchain-ai/langchain-google/issues/1109.
    """
    _coerce(args, outline, matcher, None)


def coerce_json_texts(
    args: Any, outline: Outline, matcher: Matcher, violations: Callable[[], int]
) -> bool:
    """Parse JSON texts in place, and say whether any was. `violations` validates `args` again.

    Where it depends on the branch, the text is put back unless that makes things worse.
    See https://github.com/langchain-ai/langchain-google/issues/1819.
    """
    parsed: list[_Parsed] = []
    _coerce(args, outline, matcher, parsed)
    doubtful = [each for each in parsed if not each.is_certain]
    standing = len(parsed)
    for index, (container, step, text, _) in enumerate(doubtful):
        before, value = violations() if index < _MOST_DOUBTS else None, container[step]
        container[step] = text
        if before is not None and violations() > before:
            container[step] = value
        else:
            standing -= 1
    return standing > 0


def _coerce(
    container: Any, outline: Outline, matcher: Matcher, parsed: list[_Parsed] | None
) -> None:
    for step, member in steps_of(container):
        if not _may_be_wrong(member, parsed is not None):
            continue
        if (below := outline.below(step, matcher)) is None:
            continue
        if isinstance(member, float) and "integer" in below.types and "number" not in below.types:
            container[step] = int(member)
        elif isinstance(member, str) and parsed is not None and "string" not in below.types:
            value = _parse(member)
            if _TYPES_IN_TEXT.get(type(value)) in below.types:
                parsed.append(_Parsed(container, step, member, "string" not in below.certain_types))
                container[step] = member = value
        if isinstance(member, (dict, list)):
            _coerce(member, below, matcher, parsed)


def _may_be_wrong(value: Any, texts: bool) -> bool:
    if isinstance(value, float):
        return is_exact_integer(value)
    return isinstance(value, (dict, list)) or (texts and isinstance(value, str))


def _parse(text: str) -> Any:
    try:
        return strict_loads(text, parse_float=_float)
    except (ValueError, ArithmeticError):
        return None


def _float(text: str) -> float:
    """Refuses a number that would be rounded to infinity, or to a whole one that it is not."""
    number = float(text)
    if (math.isinf(number) or number.is_integer()) and Decimal(repr(number)) != Decimal(text):
        raise ValueError
    return number
