"""Declarations, calls and results in the form that generate, caches, batches and Live share."""

from typing import Any

from safetools._declarations.keys import GROUP_KEYS
from safetools._rename.translate import written_twice
from safetools._schema.node import Step
from safetools._wire import json_path
from safetools._wire.fields import Json, edit, replace, without
from safetools._wire.guard import Guard, Scope
from safetools._wire.planner import on_the_wire
from safetools._wire.plans import NO_PLANS, ONLY_BUILTINS, Plans
from safetools._wire.strays import check_strays, listed

# The SDK's own fields of a request. Any other came by `extra_body`, or is new.
_KNOWN_FIELDS = frozenset(
    {
        *("_url", "_query", "model", "contents", "tools", "toolConfig", "cachedContent"),
        *("generationConfig", "systemInstruction", "safetySettings", "labels"),
    }
)


def plan_tools(guard: Guard, holder: Json) -> tuple[Json, Plans]:
    """Check `holder["tools"]`, and put them into wire names."""
    if "tools" not in holder:
        return holder, NO_PLANS
    tools = listed(holder["tools"])
    declarations: list[Any] = []
    groups = []
    for index, tool in enumerate(tools):
        for key, value in tool.items() if isinstance(tool, dict) else ():
            if key in GROUP_KEYS:
                start = len(declarations)
                declarations += listed(value)
                groups.append((index, key, slice(start, len(declarations))))
            else:
                check_strays(guard, {"tools": without(tool, "functionDeclarations")})
    plans = guard.planner.plans(declarations, is_gemini=True)
    if not plans.is_renamed:
        return holder, ONLY_BUILTINS if tools and not declarations else plans
    wire = on_the_wire(declarations, plans)
    for index, key, members in groups:
        tools[index] = {**tools[index], key: wire[members]}
    return {**holder, "tools": tools}, plans


def plan_request(guard: Guard, request: Json) -> tuple[Json, Scope]:
    """Put the body of a generate request, or of a cache, into wire names."""
    request, plans = plan_tools(guard, request)
    if not _KNOWN_FIELDS.issuperset(request):
        check_strays(guard, without(request, *_KNOWN_FIELDS))
    if cache := request.get("cachedContent") or request.get("cached_content"):
        plans = plans.over(guard.memory.recall("cache", cache))
    scope = Scope(guard, plans)
    if scope.knows_a_rename:
        request = edit(request, ("contents", "parts"), Calls(scope, to_wire=True).part)
    if scope.knows_a_rename and ("toolConfig" in request or "tool_config" in request):
        request = edit(
            request,
            ("toolConfig", "functionCallingConfig"),
            lambda choice: scope.names(choice, "allowedFunctionNames", to_wire=True),
        )
    return request, scope


class Calls:
    """Translates the parts of one history or candidate, in order.

    The later pieces of a streamed call do not repeat its name, so the last tool is kept.
    """

    def __init__(self, scope: Scope, *, to_wire: bool, open_call: str | None = None) -> None:
        self._scope = scope
        self._to_wire = to_wire
        self._name: Any = open_call
        self._tool = scope.tool(open_call, to_wire=to_wire) if open_call else None
        self._is_open = open_call is not None
        self._streamed: dict[tuple[Step, ...], Step] = {}

    @property
    def open_call(self) -> str | None:
        """The name of a streamed call that has more pieces to come."""
        return self._name if self._is_open else None

    def part(self, part: Json) -> Json:
        if "functionCall" in part or "function_call" in part:
            return edit(part, ("functionCall",), self.call)  # type: ignore[no-any-return]
        if "functionResponse" in part or "function_response" in part:
            return edit(part, ("functionResponse",), self.result)  # type: ignore[no-any-return]
        return part

    def result(self, result: Json) -> Json:
        return self._scope.named(result, to_wire=self._to_wire)

    def call(self, call: Json) -> Json:
        if name := call.get("name"):
            if not (self._is_open and name == self._name):
                self._streamed = {}
            self._name, self._tool = name, self._scope.tool(name, to_wire=self._to_wire)
        self._is_open = bool(call.get("willContinue") or call.get("will_continue"))
        call = self._scope.call(call, "args", self._tool, to_wire=self._to_wire)
        if "partialArgs" in call or "partial_args" in call:
            call = edit(call, ("partialArgs",), lambda arg: replace(arg, "jsonPath", self._path))
        return call

    def _path(self, path: str) -> str:
        if self._tool is None:
            if not self._to_wire and self._scope.may_be_renamed(self._name):
                keys = (step for step in json_path.parse(path) if isinstance(step, str))
                self._scope.refuse_if_aliased(self._name, keys)
            return path
        if not self._tool.is_renamed:
            return path
        steps = json_path.parse(path)
        translated = self._tool.plan._translator.path(steps, to_wire=self._to_wire)
        for depth, step in enumerate(steps, 1):
            first = self._streamed.setdefault(tuple(translated[:depth]), step)
            if first != step:
                raise written_twice([*translated[: depth - 1], first], step)
        return path if translated == steps else json_path.write(translated)


class Candidates:
    """Translates the answers to one request, chunk by chunk."""

    def __init__(self, scope: Scope, open_call: str | None = None) -> None:
        self._scope = scope
        self._calls = {0: Calls(scope, to_wire=False, open_call=open_call)}

    @property
    def open_call(self) -> str | None:
        """Only the first candidate can be continued."""
        return self._calls[0].open_call

    def translate(self, answer: Any) -> Any:
        return edit(answer, ("candidates",), self._candidate)

    def _candidate(self, candidate: Json) -> Any:
        index = candidate.get("index", 0)
        if index not in self._calls:
            self._calls[index] = Calls(self._scope, to_wire=False)
        return edit(candidate, ("content", "parts"), self._calls[index].part)
