"""Checked tools, alone and in sets, in the form in which they are kept between requests."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from safetools._check.one import Checked
from safetools._declarations.declaration import Declaration
from safetools._log import first_time, logger
from safetools._rename.plan import Plan
from safetools._schema.snapshot import snapshot

_serial_numbers = itertools.count()


@dataclass(frozen=True, slots=True)
class KnownTool:
    """Shares nothing with the caller's objects."""

    plan: Plan
    declaration: Declaration  # its name and schemas only, in original names
    wire_fields: dict[str, Any]  # what replaces those on the wire; empty if nothing does
    size: int = 0  # roughly, in bytes of memory

    @property
    def is_renamed(self) -> bool:
        return bool(self.wire_fields)


def known_tool(checked: Checked, size: int = 0) -> KnownTool:
    """Keep a tool that has passed its check, and log what is renamed in it."""
    declaration, plan = checked.declaration, checked.plan
    schemas = {key: graph.schema for key, graph in checked.graphs.items()}
    wire_fields = {}
    if checked.is_renamed:
        wire_fields = {"name": plan.name, **schemas}
        schemas = {key: snapshot(declaration.fields[key]) for key in schemas}
        renames = {rename.path: rename.alias for rename in checked.renames()}
        if first_time("renamed", declaration.name, plan.name, *renames.items()):
            logger().info(
                "safetools.renamed", tool=declaration.name, sent_as=plan.name, properties=renames
            )
    own = Declaration(declaration.name, schemas, list(schemas), declaration.is_gemini)
    return KnownTool(plan, own, wire_fields, size)


class Plans:
    """Tools by either of their names. Of two with one name, the later counts.

    `is_partial` says that the server may hold further declarations that were never seen here.
    """

    def __init__(
        self, tools: Iterable[KnownTool] = (), *, is_partial: bool = False, has_tools: bool = False
    ) -> None:
        self.tools = tuple(tools)
        self.by_name = {tool.plan.original_name: tool for tool in self.tools}
        self.by_wire_name = {tool.plan.name: tool for tool in self.tools}
        self.is_partial = is_partial
        self.has_tools = has_tools or bool(self.tools)  # built-in ones count too
        self.renamed = [index for index, tool in enumerate(self.tools) if tool.is_renamed]
        self.is_renamed = bool(self.renamed)
        self.size = sum(tool.size for tool in self.tools)
        self.serial_number = next(_serial_numbers)

    def over(self, earlier: "Plans") -> "Plans":
        """These tools, and those of `earlier` that they do not replace."""
        flags = self.is_partial or earlier.is_partial, self.has_tools or earlier.has_tools
        if not self.tools and flags == (earlier.is_partial, earlier.has_tools):
            return earlier
        kept = [tool for name, tool in earlier.by_name.items() if name not in self.by_name]
        if not kept and flags == (self.is_partial, self.has_tools):
            return self
        return Plans([*kept, *self.tools], is_partial=flags[0], has_tools=flags[1])


ONLY_BUILTINS = Plans(has_tools=True)
NO_PLANS = Plans()
UNSEEN = Plans(is_partial=True)
