"""Finds the tool that a call names, and translates the call to or from wire names."""

import contextlib
import re
from collections.abc import Callable, Container, Iterable
from typing import Any

from safetools._base.errors import TranslationError
from safetools._base.fields import Json, keys_in, replace
from safetools._base.names import as_much_as_a_name, is_identifier, quoted
from safetools._base.policy import Policy
from safetools._check.rename import json_path
from safetools._check.rename.aliases import wire_tool_name
from safetools._check.tool import CheckedTool
from safetools._guard.guard import Guard
from safetools._guard.history import CallIdentity, FunctionCall
from safetools._guard.known import NO_TOOLS, KnownTools
from safetools._schema.patterns import Matcher

NOT_MADE = "not_made_"  # before the name of a wrong call that would otherwise run
IsNotMade = Callable[[object], bool]  # of a call, by its key in `Transcript.call_at`
_PREFIX = re.compile(r"default_api[.:]")


class Scope:
    """Finds a call's tool among those that were offered, and then in the toolbox.

    `offered` are the tools of the request and of the server-side ids that it names. `earlier` are
    those of the interactions before it, which the model may no longer call.
    """

    def __init__(self, guard: Guard, offered: KnownTools, earlier: KnownTools = NO_TOOLS) -> None:
        self.guard = guard
        self.offered = offered
        self.earlier = earlier
        self.registered = guard.registered()
        self.matcher = Matcher()  # one allowance of time for the patterns of a whole exchange

    @property
    def callable_tools(self) -> KnownTools:
        """What the model may call. The toolbox stands in for tools that only the server holds."""
        return self.offered.over(self.registered) if self.offered.others.unseen else self.offered

    # From the model

    def called(self, name: object) -> CheckedTool | None:
        """The tool that a call names, by its wire name or by its original name."""
        if isinstance(name, str):
            for known in (self.offered, self.earlier, self.registered):
                if tool := known.by_wire_name.get(name) or known.by_name.get(name):
                    return tool
        return self.behind_prefix(name)

    def behind_prefix(self, name: object) -> CheckedTool | None:
        """The offered tool in a name such as `default_api:send`, which models sometimes write.

        See https://github.com/google-gemini/gemini-cli/issues/25952.
        """
        if not isinstance(name, str) or not (prefix := _PREFIX.match(name)):
            return None
        tools, bare = self.callable_tools, name[prefix.end() :]
        return tools.by_wire_name.get(bare) or tools.by_name.get(bare)

    def is_offered(self, name: object, allowed: Container[str] | None) -> bool:
        """Whether the model may call this tool. `allowed` are the tool choice's wire names."""
        offered, tool = self.offered, self.called(name)
        if not (tool and tool.plan.name in offered.by_wire_name):
            if offered.others.has_unlisted_names and not tool:
                return True
            if not offered.others.unseen:
                return False
        return allowed is None or (tool.plan.name if tool else str(name)) in allowed

    def is_registered(self, name: object) -> bool:
        tool = self.called(name)
        return tool is not None and tool.plan.original_name in self.registered.by_name

    def namesakes(self, name: object) -> list[CheckedTool]:
        """The tools that a call may be to. Only in a batch can there be several."""
        return [tool] if (tool := self.called(name)) else []

    def name_to_show(self, name: object) -> str:
        """A tool's name for a log or a record. One that the model made up may hold anything."""
        if tool := self.called(name):
            return tool.plan.original_name
        return as_much_as_a_name(str(name), self.callable_tools.by_wire_name)

    def original_name(self, name: Any) -> Any:
        tool = self.called(name)
        return tool.plan.original_name if tool else name

    def from_wire(self, call: FunctionCall) -> FunctionCall:
        """`call` in original names. Raises `TranslationError` rather than guess."""
        tool = self.called(call.name)
        if tool is None:
            self._refuse_if_aliased(call)
        return self.translated_by(tool, call) if tool else call

    def receive(
        self, written: FunctionCall, identity: CallIdentity, *, is_not_made: bool = False
    ) -> FunctionCall:
        """A call, or a piece of one, in original names, remembered for the histories to come.

        If it `is_not_made`, it gets a name that no dispatcher has.
        """
        guard, given = self.guard, written
        try:
            given = self.from_wire(written)
        except TranslationError as error:
            error._tool = self.name_to_show(written.name) if written.name else ""
            if not is_not_made:
                raise
        if guard.can_rename or given.name != written.name:
            is_usual = self._is_usual(written, given)
            guard.history.record(given, written, identity, is_usual=is_usual)
        return given._replace(name=f"{NOT_MADE}{given.name}") if is_not_made else given

    def _is_usual(self, written: FunctionCall, given: FunctionCall) -> bool:
        """Whether the model wrote a call in the names that it was offered."""
        tool = self.offered.by_wire_name.get(str(written.name))
        if tool and not written.paths and tool.renamed_keys.isdisjoint(keys_in(written.args)):
            return True
        return written == self.by_present_tools(given)

    def translated_by(self, tool: CheckedTool, call: FunctionCall) -> FunctionCall:
        plan, args = tool.plan, call.args
        if not tool.wire_fields:
            return call if call.name == plan.name else call._replace(name=plan.name)
        if isinstance(args, dict):
            args = plan._translate(args, to_wire=False, matcher=self.matcher)
        elif args is not None:
            raise TranslationError(f"{quoted(plan.original_name)}: the arguments are not an object")
        paths = tuple(self._path(tool, path, to_wire=False) for path in call.paths)
        return FunctionCall(plan.original_name, args, paths)

    def may_be_renamed(self, name: object) -> bool:
        """Whether a call with this name, or with none, may hold aliases.

        If the guard knows all the tools that were offered, a call to any other has none, since it
        is to a built-in tool or a made-up one.
        """
        if tool := self.called(name):
            return bool(tool.wire_fields)
        offered = self.offered
        is_blind = offered.others.unseen or not (offered.tools or offered.others.builtins)
        return self.guard.can_rename and (is_blind or (not name and bool(offered.renamed)))

    def _refuse_if_aliased(self, call: FunctionCall) -> None:
        if not self.may_be_renamed(call.name):
            return
        steps = (step for p in call.paths if isinstance(p, str) for step in json_path.parse(p))
        keys = [*keys_in(call.args), *(step for step in steps if isinstance(step, str))]
        if not _may_hold_alias(self.guard.policy, call.name, keys):
            return
        if not call.name:
            raise TranslationError(
                "the stream was resumed inside a call whose start this client did not see, so its "
                "keys cannot be translated; read the stream from its beginning"
            )
        raise TranslationError(
            f"the call to {quoted(self.name_to_show(call.name))} may hold wire names, and this "
            "client never saw its declaration; register the tools with GuardedClient(tools=...) or "
            "client.toolbox.add()"
        )

    # To the model. History never fails a request, so nothing here raises.

    def wire_name(self, name: Any) -> Any:
        """A tool's name on the wire, which does not depend on the tool being known."""
        return wire_tool_name(name, self.guard.policy) if name and isinstance(name, str) else name

    def declared_as(self, name: object) -> CheckedTool | None:
        """The tool with this original name."""
        sets = self.offered, self.earlier, self.registered
        return next(filter(None, (known.by_name.get(str(name)) for known in sets)), None)

    def by_present_tools(self, call: FunctionCall) -> FunctionCall:
        """A call in the wire names that its tool has now."""
        name, args, paths = call
        if (tool := self.declared_as(name)) and tool.wire_fields:
            translator = tool.plan._translator
            with contextlib.suppress(TranslationError):
                args = translator.value(args, to_wire=True, lenient=True, matcher=self.matcher)
                paths = tuple(self._path(tool, path, to_wire=True) for path in paths)
        return FunctionCall(self.wire_name(name), args, paths)

    def _path(self, tool: CheckedTool, path: Any, *, to_wire: bool) -> Any:
        if not isinstance(path, str):
            return path
        steps = json_path.parse(path)
        translated = tool.plan._translator.path(steps, to_wire=to_wire, matcher=self.matcher)
        return path if translated == steps else json_path.write(translated)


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


def with_call(holder: Json, field: str, before: FunctionCall, after: FunctionCall) -> Json:
    """`holder`, whose arguments are under `field`, with another name and other arguments."""
    if after.name != before.name and holder.get("name"):
        holder = {**holder, "name": after.name}
    if after.args is not before.args and after.args is not None:
        holder = {**holder, field: after.args}
    return holder


def with_names(holder: Json, field: str, translate: Callable[[Any], Any]) -> Json:
    """`holder` with one tool name, or a list of them, translated."""

    def change(names: Any) -> Any:
        is_list = isinstance(names, list | tuple)
        translated = [translate(name) for name in names] if is_list else translate(names)
        return names if translated == (list(names) if is_list else names) else translated

    return replace(holder, field, change)
