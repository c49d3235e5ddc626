"""Prepares the body of a generate request: its tools, its history and its media."""

import re
from typing import Any

from safetools._base.fields import GROUP_KEYS, Json, each, edit, get, listed, replace
from safetools._base.rule_table import Backend
from safetools._check.placement import Destination
from safetools._guard.checker import on_the_wire
from safetools._guard.generate.media import with_media_placed
from safetools._guard.generate.parts import FUNCTION_KEYS, HistoryParts
from safetools._guard.guard import Guard
from safetools._guard.known import NO_TOOLS, KnownTools, OtherTools, builtins
from safetools._guard.scope import Scope, with_names
from safetools._guard.untranslated import check_untranslated

_TUNED_MODEL = re.compile("(?:^|/)(?:tunedModels|endpoints)/")
# The SDK's own fields of a request. Any other came by `extra_body`, or is new.
_KNOWN_FIELDS = frozenset(
    {
        *("_url", "_query", "model", "contents", "tools", "toolConfig", "cachedContent"),
        *("generationConfig", "systemInstruction", "safetySettings", "labels"),
    }
)


def tools_to_wire(guard: Guard, holder: Json, to: Destination) -> tuple[Json, KnownTools]:
    """Check `holder["tools"]`, and put them into wire names."""
    if "tools" not in holder:
        return holder, NO_TOOLS
    tools = listed(holder["tools"])
    declarations: list[Any] = []
    groups = []
    other_keys: list[str] = []
    for index, tool in enumerate(tools):
        others = {}
        for key, value in tool.items() if isinstance(tool, dict) else ():
            if key in GROUP_KEYS:
                start = len(declarations)
                declarations += listed(value)
                groups.append((index, key, slice(start, len(declarations))))
            else:
                others[key] = value
        if others:
            other_keys += others
            check_untranslated(guard, {"tools": others})
    known = guard.checker.check(declarations, is_gemini=True, to=to)
    if known.rewritten:
        wire = on_the_wire(declarations, known)
        for index, key, members in groups:
            tools[index] = {**tools[index], key: wire[members]}
        holder = {**holder, "tools": tools}
    if other_keys or (tools and not declarations):
        known = known.beside(builtins(other_keys) | OtherTools(builtins=True))
    return holder, known


def request_to_wire(guard: Guard, request: Json, model: str) -> tuple[Json, Scope]:
    """Put the body of a generate request, or of a cache, into wire names."""
    request, known = tools_to_wire(guard, request, Destination(Backend.of(model)))
    if not request.keys() <= _KNOWN_FIELDS:
        check_untranslated(guard, {k: v for k, v in request.items() if k not in _KNOWN_FIELDS})
    if cache := get(request, "cachedContent"):
        known = known.over(guard.memory.recall("cache", cache))
    if _TUNED_MODEL.search(model):  # it may have learnt tools that it is not offered
        known = known.beside(OtherTools(has_unlisted_names=True))
    scope = Scope(guard, known)
    if guard.can_rename and get(request, "toolConfig"):
        request = edit(
            request,
            ("toolConfig", "functionCallingConfig"),
            lambda choice: with_names(choice, "allowedFunctionNames", scope.wire_name),
        )
    if all(map(FUNCTION_KEYS.isdisjoint, each(request, "contents", "parts"))):
        return request, scope
    request = edit(request, ("contents",), HistoryParts(scope).content)
    return replace(request, "contents", lambda old: with_media_placed(old, model)), scope
