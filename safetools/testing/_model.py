"""The fake model, which decides what each turn says."""

import dataclasses
import math
import random
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import Any

from safetools._base.fields import Json
from safetools._schema.graph import Graph
from safetools._schema.node import Node, reachable
from safetools._tools.keys import SCHEMA_KEYS
from safetools.testing._answers import Call, Collapse, Failure, Request, Script, Utterance
from safetools.testing._forms import tokens

Trigger = Collection[str] | Callable[[list[Json]], bool]


_MOST_VALUES = 2000
_ENDLESS = object()


def _graphs(declaration: Json) -> list[Graph]:
    keys = (key for key in SCHEMA_KEYS if declaration.get(key) is not None)
    return [Graph(declaration[key], typed=key == "parameters") for key in keys]


def property_names(declarations: Sequence[Json]) -> list[str]:
    graphs = (graph for declaration in declarations for graph in _graphs(declaration))
    return [name for graph in graphs for node in graph.objects for name in node.properties]


def _call(declaration: Json) -> Call:
    args = next((sample(graph.root) for graph in _graphs(declaration)), None)
    return Call(declaration.get("name", ""), args if isinstance(args, dict) else {})


class Model:
    """Decides each turn: from the script, or else from the tools that were sent."""

    def __init__(
        self,
        trigger: Trigger,
        failure_rate: float,
        noise: float,
        seed: int,
        collapse: Collapse,
        strict: bool,
    ) -> None:
        self.script: deque[Script] = deque()
        self._trigger = {trigger} if isinstance(trigger, str) else trigger
        self._failure_rate = failure_rate
        self._noise = noise
        self._collapse = collapse
        self._random = random.Random(seed)
        self._strict = strict
        self._calls_made = self._turns = 0
        self._lock = threading.Lock()

    def answer(
        self,
        request: Request,
        declarations: list[Json],
        *,
        has_results: bool,
        allowed: Sequence[str] | None = None,
        is_stream: bool = False,
    ) -> Utterance | Failure | list[Json]:
        turn = self._choose(request, declarations, has_results, allowed)
        if not isinstance(turn, Utterance):
            return turn
        if turn.finish_reason is None and not is_stream:
            return Failure(400, "FakeGemini can cut off only a stream, and this is not one")
        with self._lock:
            first_call, number = self._calls_made, self._turns
            self._turns += 1
            self._calls_made += len(turn.calls)
        return dataclasses.replace(
            turn, first_call=first_call, number=number, prompt_tokens=tokens(request.body)
        )

    def _choose(
        self,
        request: Request,
        declarations: list[Json],
        has_results: bool,
        allowed: Sequence[str] | None,
    ) -> Utterance | Failure | list[Json]:
        with self._lock:
            scripted = self.script.popleft() if self.script else None
            chance = self._random.random()
        offered = [each for each in declarations if allowed is None or each["name"] in allowed]
        if scripted is not None:
            answer = scripted(request) if callable(scripted) else scripted
            return _collapsed(answer, offered) if isinstance(answer, Collapse) else _as_turn(answer)
        if self._strict:
            return Failure(400, "the script has run out, and this FakeGemini is strict")
        if chance < (self._failure_rate if self._is_triggered(declarations) else self._noise):
            return _collapsed(self._collapse, offered)
        calls = [_call(each) for each in offered]
        return Utterance(text="Done.") if has_results or not calls else Utterance(calls=calls)

    def _is_triggered(self, declarations: list[Json]) -> bool:
        if callable(self._trigger):
            return self._trigger(declarations)
        return any(name in self._trigger for name in property_names(declarations))


_WITHOUT_PROSE = {
    "malformed-response": Utterance(finish_reason="MALFORMED_RESPONSE"),
    "unexpected": Utterance(calls=[Call("made_up_tool")]),
    "empty": Utterance(),
    "cut-off": Utterance(finish_reason=None, thought="Let me see."),
    "stopped": Utterance(finish_reason="MAX_TOKENS", thought="Let me see."),
    "blocked": Utterance(finish_reason="SAFETY"),
}


def _collapsed(collapse: Collapse, offered: list[Json]) -> Utterance | Failure:
    if collapse.kind in _WITHOUT_PROSE:
        return _WITHOUT_PROSE[collapse.kind]
    if collapse.kind == "altered":
        return _altered(offered)
    prose = "".join(f"print(default_api.{each.get('name')}(...))" for each in offered[:1])
    return Utterance(prose, (), "STOP" if collapse.kind == "leaked" else "MALFORMED_FUNCTION_CALL")


def _altered(offered: list[Json]) -> Utterance | Failure:
    """A call whose first key has a digit put in, as `from1_` has."""
    for call in map(_call, offered):
        for key in call.args:
            mangled = f"{key[:-1]}1_" if key.endswith("_") else f"{key}1"
            args = {mangled if each == key else each: value for each, value in call.args.items()}
            return Utterance(calls=[Call(call.name, args)])
    return Failure(400, "FakeGemini can alter only a key, and no tool here has a property")


def _as_turn(answer: Any) -> Utterance | Failure | list[Json]:
    if isinstance(answer, Failure):
        return answer
    items: list[Any] = [answer] if isinstance(answer, str | Call | dict) else list(answer)
    if all(isinstance(item, str | Call) for item in items):
        text = "".join(item for item in items if isinstance(item, str))
        return Utterance(text, [item for item in items if isinstance(item, Call)])
    return items


def sample(root: Node) -> Any:
    budget = _MOST_VALUES

    def value(node: Node, within: frozenset[Node]) -> Any:
        nonlocal budget
        budget -= 1
        parts = reachable([node], _first_choices)
        if budget < 0 or len(within) > 100 or not within.isdisjoint(parts):
            return _ENDLESS
        within = within.union(parts)
        schema = {key: each for part in reversed(parts) for key, each in part.schema.items()}
        kind = next((kind for part in parts for kind in part.types if kind != "null"), None)
        properties = {key: child for part in parts for key, child in part.properties.items()}
        if "const" in schema:
            return schema["const"]
        if schema.get("enum") and isinstance(schema["enum"], list):
            return schema["enum"][0]
        if kind == "object" or (kind is None and properties):
            members = {key: value(child, within) for key, child in properties.items()}
            return {key: member for key, member in members.items() if member is not _ENDLESS}
        if kind == "array":
            children = next(filter(None, (part.prefix or part.other_items for part in parts)), ())
            items = [value(child, within) for child in children]
            return [item for item in items if item is not _ENDLESS]
        if kind in ("integer", "number"):
            return math.ceil(min(max(_bound(schema, "minimum"), 1), _bound(schema, "maximum")))
        return True if kind == "boolean" else "example"

    return value(root, frozenset())


def _first_choices(node: Node) -> list[Node]:
    branches = [each for each in node.under("anyOf", "oneOf") if each.types != ["null"]]
    return [*node.unconditional(), *branches[:1]]


def _bound(schema: dict[str, Any], keyword: str) -> float:
    bound = schema.get(keyword)
    if isinstance(bound, int | float):
        return bound
    return math.inf if keyword == "maximum" else -math.inf
