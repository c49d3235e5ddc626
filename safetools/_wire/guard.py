"""What one guarded client knows, and the view of it that translates one exchange."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from safetools._errors import TranslationError
from safetools._names import is_identifier, quoted
from safetools._policy import Policy, can_rename
from safetools._wire.fields import Json, replace
from safetools._wire.memory import Memory
from safetools._wire.planner import Planner
from safetools._wire.plans import NO_PLANS, KnownTool, Plans

OnMalformed = Literal["log", "raise"]


class Guard:
    """`registered` gives the toolbox's plans as they are now."""

    def __init__(
        self,
        policy: Policy,
        registered: Callable[[], Plans] = lambda: NO_PLANS,
        on_malformed: OnMalformed | None = None,
    ) -> None:
        self.policy = policy
        self.can_rename = can_rename(policy)
        self.registered = registered
        self.on_malformed = on_malformed
        self.planner = Planner(policy)
        self.memory = Memory()


class Scope:
    """Finds a call's tool in the request, then under its server-side ids, then in the toolbox.

    `plans` are the first two together.
    """

    def __init__(self, guard: Guard, plans: Plans) -> None:
        self.guard = guard
        self.plans = plans
        self._registered = guard.registered()
        self.knows_a_rename = plans.is_renamed or self._registered.is_renamed

    def tool(self, name: object, *, to_wire: bool) -> KnownTool | None:
        if not isinstance(name, str):
            return None
        plans, registered = self.plans, self._registered
        if to_wire:
            return plans.by_name.get(name) or registered.by_name.get(name)
        return (
            plans.by_wire_name.get(name)
            or plans.by_name.get(name)  # a model that writes the original is understood
            or registered.by_wire_name.get(name)
        )

    def name(self, name: Any, *, to_wire: bool) -> Any:
        tool = self.tool(name, to_wire=to_wire)
        if tool is None:
            return name
        translated = tool.plan.name if to_wire else tool.plan.original_name
        return name if translated == name else translated

    def named(self, holder: Json, *, to_wire: bool) -> Json:
        """Translate the `name` of a function's result."""
        return replace(holder, "name", lambda name: self.name(name, to_wire=to_wire))

    def names(self, holder: Json, field: str, *, to_wire: bool) -> Json:
        """Translate a list of tool names, such as a tool choice."""

        def translate(names: Any) -> Any:
            if not isinstance(names, list | tuple):
                return self.name(names, to_wire=to_wire)
            translated = [self.name(name, to_wire=to_wire) for name in names]
            return names if translated == list(names) else translated

        return replace(holder, field, translate)

    def call(self, call: Json, field: str, tool: KnownTool | None, *, to_wire: bool) -> Json:
        """Translate a call to `tool`, with its arguments under `field`."""
        args = call.get(field)
        if tool is None:
            if not to_wire:
                self.refuse_if_aliased(call.get("name"), keys_in(args))
            return call
        if not tool.is_renamed:
            return call
        call = dict(call)
        if call.get("name"):
            call["name"] = tool.plan.name if to_wire else tool.plan.original_name
        if isinstance(args, dict):
            call[field] = tool.plan.to_wire(args) if to_wire else tool.plan.from_wire(args)
        elif args is not None:
            raise TranslationError(
                f"{quoted(tool.plan.original_name)}: the arguments are not an object"
            )
        return call

    def may_be_renamed(self, name: object) -> bool:
        """Whether a call that comes back under this name, or under none, may be in wire names.

        If the model had only tools that are known here, an unknown one is built in or made up.
        """
        if tool := self.tool(name, to_wire=False):
            return tool.is_renamed
        is_blind = self.plans.is_partial or not self.plans.has_tools
        return is_blind or (not name and self.plans.is_renamed)

    def refuse_if_aliased(self, name: object, keys: Iterable[str]) -> None:
        """For a call to an unknown tool."""
        if not self.may_be_renamed(name) or not _may_hold_alias(self.guard.policy, name, keys):
            return
        if not name:
            raise TranslationError(
                "the stream was resumed inside a call whose start this client did not see, so its "
                "keys cannot be translated; read the stream from its beginning"
            )
        raise TranslationError(
            f"the call to {quoted(name)} may hold wire names, and this client never saw its "
            "declaration; register the tools with GuardedClient(tools=...) or client.toolbox.add()"
        )


def keys_in(value: Any) -> Iterator[str]:
    """The object keys at every depth of a value."""
    pending = [value]
    for inner in pending:
        if isinstance(inner, dict):
            yield from inner
            pending += inner.values()
        elif isinstance(inner, list):
            pending += inner


def _may_hold_alias(policy: Policy, name: object, keys: Iterable[str]) -> bool:
    if name in policy.rename_tools.values() or (policy.auto_rename and str(name).endswith("_")):
        return True
    targets = set(policy.rename.values())
    return any(
        key in targets
        or (policy.auto_rename and key.endswith("_"))
        # Case conversion is lossy: even `name` may have been `Name`.
        or (policy.case is not None and is_identifier(key))
        for key in keys
    )
