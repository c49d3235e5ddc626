"""Applies the hooks for `install`, as patches on the SDK's own classes.

Each hook is looked up anew for every request, which is how clients that exist already are reached.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import wrapt

from safetools._base.locks import IMPORT_LOCK
from safetools._client.sdk.hooks import Exit, Hook, Use, hooks
from safetools._client.sdk.own_code import is_in_the_sdk, sdks_own
from safetools._client.sdk.proxy import Require, enter, guard_of
from safetools._guard.guard import Guard

_stand_in: ContextVar[Guard | None] = ContextVar("safetools.stand_in")


@contextlib.contextmanager
def standing_in(guard: Guard | None) -> Iterator[None]:
    """Make the patches use `guard`, or none, in this block. Other threads are not affected."""
    token = _stand_in.set(guard)
    try:
        yield
    finally:
        _stand_in.reset(token)


class Patches:
    """The patches on the SDK. `guard` may be changed while they are in place.

    Importing interactions takes about a second, which most services need not spend. So their
    exit is patched at its entrance, unless it is imported already.
    """

    def __init__(self, guard: Guard, require: Require) -> None:
        self.guard = guard
        self._require = require
        self._is_active = True
        self._waiting = hooks("patch", Use.METHOD, Use.ATTRIBUTE, Use.ENTRANCE, Use.TOOLS)
        self._applied: list[tuple[type, str, Any]] = []
        self._apply(lambda hook: hook.is_imported)

    def remove(self) -> None:
        """Undo the patches. One that a tracer has wrapped has to stay, and is switched off."""
        with IMPORT_LOCK:
            self._is_active = False
        while self._applied:
            with contextlib.suppress(wrapt.WrapperNotOutermostError):
                wrapt.unwrap_object(*self._applied.pop(), missing_ok=True)

    def are_in_place(self) -> bool:
        """Whether the patches still apply. A mock that ends can put the SDK's own code back."""
        # Those on public methods guard nothing, and any tracer that is removed may take them along.
        public = {hook.name for hook in hooks("patch", Use.TOOLS)}
        guarding = (patch for patch in self._applied if patch[1] not in public)
        return self._is_active and not any(_is_undone(*patch) for patch in guarding)

    def _apply(self, is_due: Callable[[Hook], bool]) -> None:
        with IMPORT_LOCK:
            for hook in list(filter(is_due, self._waiting)) if self._is_active else ():
                self._waiting.remove(hook)
                for owner in _owners(hook):
                    self._applied.append((owner, hook.name, self._patch(owner, hook)))

    def _patch(self, owner: type, hook: Hook) -> Any:
        wrap: Any = hook.wrap

        def call(method: Any, instance: object, args: Any, kwargs: Any) -> Any:
            has_its_own = hook.use is Use.TOOLS and guard_of(instance)
            guard = None if has_its_own else self._present_guard()
            return wrap(guard, method, *args, **kwargs) if guard else method(*args, **kwargs)

        def read(value: Any) -> Any:
            guard = self._present_guard()
            return wrap(value, guard) if guard else value

        if hook.use in (Use.METHOD, Use.TOOLS):
            return wrapt.wrap_function_wrapper(owner, hook.name, call)
        if hook.use is Use.ENTRANCE:
            on_read = functools.partial(enter, hook, self._open)
            return wrapt.wrap_object(owner, hook.name, _Entrance, (on_read,))
        factory: Any = read
        holder = SimpleNamespace(owner=owner)
        return wrapt.wrap_object_attribute(holder, f"owner.{hook.name}", factory)

    def _present_guard(self) -> Guard | None:
        return _stand_in.get(self.guard) if self._is_active else None

    def _open(self, exit: Exit) -> None:
        """Patch and probe an exit that is about to be used, unless the probe is using it."""
        if self._present_guard() is self.guard:
            with self.guard.logging_errors_if_observing():
                self._apply(lambda hook: hook.exit is exit)
                self._require(exit)


class _Entrance(wrapt.BaseObjectProxy):  # type: ignore[type-arg]
    """A property or method that an instance reads through `on_read`."""

    def __init__(self, wrapped: Any, on_read: Callable[[Callable[[], Any]], Any]) -> None:
        super().__init__(wrapped)
        self._self_on_read = on_read

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        read = functools.partial(self.__wrapped__.__get__, instance, owner)
        return read() if instance is None else self._self_on_read(read)


def _owners(hook: Hook) -> list[type]:
    """The classes to patch. The SDK's client for replays sends with methods of its own."""
    if not isinstance(owner := hook.owner, type):
        return []
    if hook.use is Use.ATTRIBUTE:
        return [owner]
    subclasses: Iterator[type] = filter(is_in_the_sdk, type.__subclasses__(owner))
    members = {each: vars(each).get(hook.name) for each in (owner, *subclasses)}
    if hook.use in (Use.ENTRANCE, Use.TOOLS):  # a mock that is no descriptor leads nowhere
        return [each for each, member in members.items() if hasattr(type(member), "__get__")]
    return [each for each, member in members.items() if member is not None]


def _is_undone(owner: type, name: str, patch: Any) -> bool:
    member = vars(owner).get(name)
    if wrapt.find_wrapper(member, patch) is not None:
        return False
    # A wrapper that does not say what it wraps may well hold the patch.
    return member is None or sdks_own(member) is not None
