"""`KnownTools`: a set of checked tools, with what was offered beside them."""

import itertools
from collections.abc import Iterable, Set
from dataclasses import dataclass

from safetools._base.locks import lazy
from safetools._base.log import first_time, log
from safetools._base.turn import NameSafety
from safetools._check.tool import CheckedTool
from safetools._tools.keys import BUILTINS, squashed

_serial_numbers = itertools.count()


@dataclass(frozen=True)
class OtherTools:
    """What a model was offered besides the functions that are known here."""

    unseen: bool = False  # the server may hold declarations that never passed through this guard
    builtins: bool = False
    has_unlisted_names: bool = False  # the model may call them, as it does those of Computer Use
    has_effects: bool = False  # the server may act for the model, as on an MCP server
    finds_tools: bool = False  # a client's tool search is among them, which may find any tool

    def __or__(self, other: "OtherTools") -> "OtherTools":
        return OtherTools(
            self.unseen or other.unseen,
            self.builtins or other.builtins,
            self.has_unlisted_names or other.has_unlisted_names,
            self.has_effects or other.has_effects,
            self.finds_tools or other.finds_tools,
        )


_NO_OTHERS = OtherTools()


def builtins(kinds: Iterable[object]) -> OtherTools:
    """Built-in tools, by their keys or types."""
    names = set(map(squashed, kinds))
    return OtherTools(
        builtins=bool(names),
        has_unlisted_names=any(
            name.startswith(("computer", "mcp", "toolsearch")) for name in names
        ),
        has_effects=any(name.startswith("mcp") or name not in BUILTINS for name in names),
    )


class KnownTools:
    """Checked tools by either of their names. Of two with one name, the later counts.

    `size` is an estimate of their memory, in bytes.
    """

    def __init__(
        self, tools: Iterable[CheckedTool] = (), size: int = 0, others: OtherTools = _NO_OTHERS
    ) -> None:
        self.tools = tuple(tools)
        self.size = size
        self.others = others
        self.may_have_functions = bool(self.tools) or others.unseen
        self.by_name = {tool.plan.original_name: tool for tool in self.tools}
        self.by_wire_name = {tool.plan.name: tool for tool in self.tools}
        self.renamed = [index for index, tool in enumerate(self.tools) if tool.wire_fields]
        self.rewritten = [i for i, tool in enumerate(self.tools) if tool.wire_fields or tool.move]
        self.serial_number = next(_serial_numbers)
        self._variants: dict[OtherTools, KnownTools] = {}

    @lazy
    def by_spelling(self) -> dict[str, str]:
        """The wire name for each way in which a model may write a tool's name in text.

        A hyphen may come back as `_`: https://github.com/google-gemini/gemini-cli/issues/25952
        """
        return {
            spelling: tool.plan.name
            for by_name in (self.by_name, self.by_wire_name)
            for name, tool in by_name.items()
            for spelling in (name.replace("-", "_"), name)
        }

    @lazy
    def name_safety(self) -> NameSafety:
        found = {tool.name_safety for tool in self.tools}
        return "unsafe" if "unsafe" in found else "renamed" if "renamed" in found else "clean"

    def beside(self, others: OtherTools) -> "KnownTools":
        """The same tools, with a note of the `others` that were offered too."""
        if (both := self.others | others) == self.others:
            return self
        if both not in self._variants:
            self._variants[both] = KnownTools(self.tools, self.size, both)
        return self._variants[both]

    def over(self, earlier: "KnownTools") -> "KnownTools":
        """These tools, and those of `earlier` that they do not replace."""
        if not self.tools:
            return earlier.beside(self.others)
        rest = [tool for name, tool in earlier.by_name.items() if name not in self.by_name]
        if not rest:
            return self.beside(earlier.others)
        size = self.size + earlier.size * len(rest) // len(earlier.tools)
        return KnownTools([*rest, *self.tools], size, self.others | earlier.others)

    def less(self, names: Set[str]) -> "KnownTools":
        """These tools, without those that have one of these original names."""
        if names.isdisjoint(self.by_name):
            return self
        rest = [tool for name, tool in self.by_name.items() if name not in names]
        return KnownTools(rest, self.size * len(rest) // len(self.tools), self.others)


NO_TOOLS = KnownTools()
UNSEEN = KnownTools(others=OtherTools(unseen=True))


def log_renames(tool: CheckedTool) -> None:
    if tool.wire_fields:
        name, wire_name = tool.plan.original_name, tool.plan.name
        renames = {rename.path: rename.alias for rename in tool.renames()}
        if first_time("renamed", name, wire_name, *renames.items()):
            log("info", "safetools.renamed", tool=name, sent_as=wire_name, properties=renames)


def log_move(tool: str, field: str, reason: str) -> None:
    if first_time("moved", tool, field, reason):
        log("info", "safetools.moved", tool=tool, field=field, reason=reason)
