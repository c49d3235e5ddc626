"""The rules. Importing a module of them enters its rules in the table."""

from safetools._rules import names, structure, typed, wellformed
from safetools._rules.table import RULES

__all__ = ["RULES", "names", "structure", "typed", "wellformed"]
