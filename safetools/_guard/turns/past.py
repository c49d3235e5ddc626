"""`Past`: the tools that have run before a request, to tell whether a retry repeats one."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.locks import lazy
from safetools._guard.entries import ANY_TOOL, Entry, after_the_prompt
from safetools._guard.history import FunctionCall
from safetools._guard.scope import Scope
from safetools._guard.transcript import BegunCall
from safetools._schema.typed import as_number

_Arguments = frozenset[tuple[str, object]]


class Past:
    """The calls that have run since the user last spoke.

    `read` gives the history, and is called only if that is needed. If the history `is_partial`,
    the server holds its start.
    """

    def __init__(self, scope: Scope, read: Callable[[], list[Entry]], *, is_partial: bool) -> None:
        self._scope, self._read, self._is_partial = scope, read, is_partial

    @lazy
    def _history(self) -> list[Entry]:
        return self._read()

    @lazy
    def _latest(self) -> list[Entry]:
        return self._history[after_the_prompt(self._history) :]

    @property
    def is_whole(self) -> bool:
        """Whether the guard has seen all these calls."""
        return not self._is_partial or len(self._latest) < len(self._history)

    @property
    def has_results(self) -> bool:
        return any(entry.kind == "result" for entry in self._latest)

    @lazy
    def just_run(self) -> frozenset[str]:
        """The tools whose results the model has just had. Text that names them is no leak."""
        if self._history and self._history[-1].kind == "prompt":
            return frozenset()
        return frozenset(entry.name for entry in self._latest if entry.kind == "result")

    def __contains__(self, tool: object) -> bool:
        return tool in self.just_run

    def is_repeated_by(self, call: BegunCall, *, by_name: bool) -> bool:
        """Whether `call` has run, or `by_name`, whether its tool has.

        Two calls are one if the arguments of either are among the other's, since a model may
        spell a default out. Unknown arguments count as a repeat.
        """
        name, own = normalised(self._scope, call.name, call.arguments)
        earlier = (*self._arguments.get(name, ()), *self._arguments.get(ANY_TOOL, ()))
        return any(by_name or own <= other or other <= own for other in earlier)

    @lazy
    def _arguments(self) -> dict[str, set[_Arguments]]:
        """The arguments of each tool's calls. Those of a result with no call are unknown."""
        found, unanswered = defaultdict[str, set[_Arguments]](set), Counter[str]()
        for entry in self._latest:
            name = self._scope.original_name(entry.name)
            if entry.kind == "call":
                found[name].add(normalised(self._scope, entry.name, entry.value)[1])
                unanswered.update([name, ANY_TOOL])
            elif entry.kind == "result":
                unanswered.subtract({name, ANY_TOOL})
                if unanswered[name] < 0:
                    found[name].add(frozenset())
        return found


def normalised(scope: Scope, name: Any, args: Any) -> tuple[str, _Arguments]:
    """A call as a handler would get it, so that `"5"`, `5.0` and `5` are one argument."""
    with contextlib.suppress(TranslationError, RecursionError):
        original = scope.from_wire(FunctionCall(name, args)).args
        return str(scope.original_name(name)), frozenset(_leaves(original or {}, ""))
    return str(scope.original_name(name)), frozenset()


def _leaves(value: Any, path: str) -> Iterator[tuple[str, object]]:
    """Each plain value with its path, and each array's length.

    Without the length, `[1]` would count as a repeat of `[1, 2]`.
    """
    if isinstance(value, list | tuple):
        yield path, len(value)
    if isinstance(value, dict | list | tuple):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, f"{path}/{step}")
    else:
        yield path, as_number(value)
