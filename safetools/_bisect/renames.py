"""Finds the renames that a search can safely try as a cure."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from safetools._base.locks import lazy
from safetools._base.policy import Policy, refusing_rule
from safetools._base.rule_table import RULES, property_rule
from safetools._check.rename.aliases import cased_name, property_alias
from safetools._check.tool import check
from safetools._tools.declaration import Declaration

_SUSPICION = {"keyword": 0, "invalid-property-name": 1, "reserved-word": 2, None: 3}


def with_renames(policy: Policy, rename: Mapping[str, str]) -> Policy:
    return dataclasses.replace(policy, rename={**policy.rename, **rename})


class TrialRenames:
    """The renames that a search can try. Tools are indexes, and names are those after `case`."""

    def __init__(self, declarations: Sequence[Declaration], policy: Policy) -> None:
        self._declarations = declarations
        self._policy = policy

    @lazy
    def _wire_names(self) -> list[dict[str, str]]:
        """For each tool, what each of its names is sent as today."""
        tools = [check(each, self._policy, structure=False) for each in self._declarations]
        return [
            {cased_name(name, self._policy): name for name in tool.property_names}
            | {cased_name(each.name, self._policy): each.alias for each in tool.renames()}
            for tool in tools
        ]

    def candidates(self, guilty: list[int]) -> tuple[dict[str, str], int]:
        """A free alias for each name of these tools that can have one, the lint's suspects first.

        The number says how many of the first are the likeliest suspects.
        """
        taken = {name for each in self._wire_names for pair in each.items() for name in pair}
        sent_as = {name: wire for tool in guilty for name, wire in self._wire_names[tool].items()}
        aliases = {}
        for name, wire_name in sent_as.items():
            aliases[name] = property_alias(wire_name, taken)
            taken.add(aliases[name])
        if not self.is_safe(aliases, guilty):
            aliases = {n: alias for n, alias in aliases.items() if self.is_safe({n: alias}, guilty)}
        levels = {name: _SUSPICION.get(property_rule(sent_as[name]), 1) for name in aliases}
        worst = min(levels.values(), default=0)
        likeliest = sum(level == worst < _SUSPICION[None] for level in levels.values())
        return {name: aliases[name] for name in sorted(aliases, key=levels.__getitem__)}, likeliest

    def is_safe(self, rename: Mapping[str, str], tools: Iterable[int]) -> bool:
        """Whether `rename` can be applied to these tools without making one of them unsafe."""

        def is_refused(tool: int, policy: Policy) -> bool:
            findings = check(self._declarations[tool], policy, structure=False).findings
            return any(not RULES[finding.rule].can_be_ignored for finding in findings)

        policy = with_renames(self._policy, rename)
        return all(not is_refused(tool, policy) or is_refused(tool, self._policy) for tool in tools)

    def paths(self, rename: Mapping[str, str], tools: Iterable[int]) -> tuple[str, ...]:
        """The properties that `rename` changes, in the application's names."""
        policy = with_renames(self._policy, rename)
        checked = (check(self._declarations[tool], policy, structure=False) for tool in tools)
        renames = (each for tool in checked for each in tool.renames())
        return tuple(dict.fromkeys(r.path for r in renames if cased_name(r.name, policy) in rename))

    def still_refused(self, rename: Mapping[str, str]) -> list[str]:
        pairs = (pair for each in self._wire_names for pair in each.items())
        return sorted(
            {n for n, wire in pairs if n not in rename and refusing_rule(self._policy, wire)}
        )
