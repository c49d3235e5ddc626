"""The routes of the fake, and what it keeps on the server's side."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from safetools._base.fields import Json, each, get
from safetools._base.policy import Policy
from safetools._base.rule_table import CHECKS, Backend, Subject
from safetools._check.sets import check_set, too_many
from safetools._schema.graph import Graph
from safetools._schema.modern import has_bare_branches, has_tuple_items
from safetools._tools.shapes import read_tools
from safetools.testing import _forms, _histories
from safetools.testing._answers import Failure, Request, Utterance
from safetools.testing._model import Model

Served = Json | list[Json] | Failure  # a list is sent as server-sent events

_WITHOUT_TOOLS = ("contents", "input", "generationConfig", "functionDeclarations")
_ONLY_ACKNOWLEDGED = (
    "cachedContents",
    "auth_tokens",
    "agents",
    "templates",
    "triggers",
    "validateReinforcementTuningReward",
)
_MODEL_LIMITS = {"inputTokenLimit": 1_048_576, "outputTokenLimit": 65_536}


_ERRORS_IN_EITHER_FIELD = (
    *("invalid-tool-name", "duplicate-tool", "too-many-tools", "both-schema-fields"),
    *("root-not-object", "undefined-required", "required-ref-cycle"),
)


def declarations_in(value: Any) -> Iterator[Json]:
    """The function declarations of any request."""
    if isinstance(value, list):
        for item in value:
            yield from declarations_in(item)
    elif isinstance(value, dict) and "tools" in value:
        for tool in each(value, "tools"):
            yield from each(tool, "functionDeclarations")
            yield from [tool] if _is_function(tool) else declarations_in(tool)
    elif isinstance(value, dict):
        yield from declarations_in([v for k, v in value.items() if k not in _WITHOUT_TOOLS])


def _is_function(tool: Json) -> bool:
    return tool.get("type") == "function" or tool.get("execution") == "client"


def _added_by_steps(request: Json) -> list[Json]:
    results = (step.get("result") for step in each(request, "input"))
    tools = each(request, "input", "added_tools") + each([r for r in results if type(r) is list])
    return list(filter(_is_function, tools))


def _model_in(request: Request) -> str:
    return urlsplit(request.path).path.rpartition("/")[2].rpartition(":")[0]


def _is_vertex(request: Request) -> bool:
    return bool(re.search("projects/|publishers/|aiplatform", request.path))


class Apis:
    """The routes that `FakeGemini` serves, and the state behind them."""

    def __init__(self, model: Model, strict: bool) -> None:
        self._strict = strict
        self._model = model
        self._numbers = itertools.count(1)
        self._declarations: dict[str, list[Json]] = {}  # by server-side id
        self._stored: dict[str, Json] = {}

    def http(self, request: Request) -> Served:
        url = urlsplit(request.path)
        parent, _, last = url.path.rpartition("/")
        verb = last.rpartition(":")[2]
        body = request.body if isinstance(request.body, dict) else {}
        if refusal := self._refusal(request):
            return refusal
        if request.method == "GET" and last == "batches":
            return {"operations": [v for k, v in self._stored.items() if k.startswith("batch")]}
        if request.method == "GET" and parent.endswith(("/batches", "/interactions")):
            return self._get(last, parse_qs(url.query))
        if request.method == "DELETE" and last in self._stored:
            del self._stored[last]
            return {}
        if verb in ("generateContent", "streamGenerateContent"):
            return self._generate(request, body, stream=verb != "generateContent")
        if verb == "batchGenerateContent":
            return self._create_batch(request)
        if verb == "countTokens":
            return {"totalTokens": _forms.tokens(body)}
        if last == "interactions":
            return self._create_interaction(request)
        if request.method == "GET" and parent.endswith("/models"):
            return {"name": f"models/{last}", **_MODEL_LIMITS}
        if request.method == "POST" and verb in _ONLY_ACKNOWLEDGED:
            name = self._keep(last.lower(), list(declarations_in(body)))
            return {"name": f"{last}/{name}", "id": name}
        if last.partition(":")[0] in self._declarations:
            return {"name": f"{parent.rpartition('/')[2]}/{last}", "id": last}
        return Failure(404, f"FakeGemini does not serve {request.method} {url.path}")

    def _refusal(self, request: Request) -> Failure | None:
        """The 400 that a strict server gives for a request's declarations."""
        backend = Backend.VERTEX if _is_vertex(request) else Backend.DEVELOPER_API
        batch = each(request.body, "batch", "inputConfig", "requests", "requests")
        for body in batch or [request.body] if self._strict else ():
            declarations = list(declarations_in(body))
            for fault in refusals(declarations, backend, is_live=request.method == "WS"):
                return Failure(400, fault)
        return None

    def socket(self) -> Callable[[Request], list[Json] | Failure]:
        """The answers to the frames of one connection."""
        declarations: list[Json] = []

        def answer(request: Request) -> list[Json] | Failure:
            frame = request.body
            if refusal := self._refusal(request):
                return refusal
            if "interactions/live" in request.path:
                return self._interaction_calls(frame)
            if setup := get(frame, "setup"):
                handle = get(setup, "sessionResumption", "handle")
                declarations[:] = list(declarations_in(setup)) or self._recall(handle)
                frames: list[Json] = [{"setupComplete": {}}]
                if get(setup, "sessionResumption") is not None:
                    update = {"newHandle": self._keep("handle", declarations), "resumable": True}
                    frames.append({"sessionResumptionUpdate": update})
                return frames
            if get(frame, "contextUpdate", "tools") is not None:
                declarations[:] = declarations_in(frame)
            has_results = get(frame, "toolResponse") is not None
            is_turn = get(frame, "clientContent", "turnComplete") or get(
                frame, "realtimeInput", "text"
            )
            if not (has_results or is_turn):
                return []
            turn = self._model.answer(request, declarations, has_results=has_results)
            if isinstance(turn, Failure):
                return [{"code": turn.status, "message": turn.message}]
            return _forms.live_frames(turn) if isinstance(turn, Utterance) else turn

        return answer

    def _keep(self, kind: str, declarations: list[Json]) -> str:
        name = f"{kind}-{next(self._numbers)}"
        self._declarations[name] = declarations
        return name

    def _recall(self, name: str | None) -> list[Json]:
        return self._declarations.get(str(name).rpartition("/")[2], [])

    def _generate(self, request: Request, body: Json, *, stream: bool) -> Served:
        choice = get(body, "toolConfig", "functionCallingConfig")
        model, is_vertex = _model_in(request), _is_vertex(request)
        for words in _histories.refusals(body, model, is_vertex=is_vertex) if self._strict else ():
            return Failure(400, words)
        if self._strict and _histories.is_met_with_silence(body, model):
            turn: Utterance | Failure | list[Json] = Utterance()
        else:
            turn = self._model.answer(
                request,
                [*declarations_in(body), *self._recall(get(body, "cachedContent"))],
                has_results=any(each(each(body, "contents")[-1:], "parts", "functionResponse")),
                allowed=[]
                if get(choice, "mode") == "NONE"
                else get(choice, "allowedFunctionNames"),
                is_stream=stream,
            )
        if isinstance(turn, Utterance):
            in_pieces = bool(get(choice, "streamFunctionCallArguments"))
            turn = _forms.generated(
                turn, model, stream=stream, in_pieces=in_pieces, is_vertex=is_vertex
            )
        return turn if stream or isinstance(turn, Failure) else turn[0]

    def _create_batch(self, request: Request) -> Served:
        entries = each(request.body, "batch", "inputConfig", "requests", "requests")
        replies = [self._generate(request, entry["request"], stream=False) for entry in entries]
        answers = [
            {"error": {"code": r.status, "message": r.message}}
            if isinstance(r, Failure)
            else {"response": r}
            for r in replies
        ]
        for answer, entry in zip(answers, entries, strict=True):
            answer.update({"metadata": entry["metadata"]} if "metadata" in entry else {})
        name = self._keep("batch", [])
        output = {"inlinedResponses": {"inlinedResponses": answers}}
        model = f"models/{_model_in(request)}"
        metadata = {"state": "BATCH_STATE_SUCCEEDED", "model": model, "output": output}
        self._stored[name] = {"name": f"batches/{name}", "metadata": metadata, "response": output}
        return {"name": f"batches/{name}", "metadata": {"state": "BATCH_STATE_PENDING"}}

    def _create_interaction(self, request: Request) -> Served:
        body = request.body
        declarations = [*declarations_in(body), *_added_by_steps(body)]  # but no earlier ones
        turn = self._model.answer(
            request,
            declarations,
            has_results=any(s.get("type") == "function_result" for s in each(body, "input")[-1:]),
            allowed=get(body, "generation_config", "tool_choice", "allowed_tools", "tools"),
            is_stream=bool(body.get("stream")),
        )
        if isinstance(turn, Utterance):
            name = self._keep("interaction", declarations)
            whole = self._stored[name] = _forms.interaction(turn, name, body)
            return _forms.interaction_events(whole) if body.get("stream") else whole
        return turn if body.get("stream") or isinstance(turn, Failure) else turn[0]

    def _get(self, name: str, query: dict[str, list[str]]) -> Served:
        if name not in self._stored:
            return Failure(404, f"{name} was not found")
        if query.get("stream") != ["true"]:
            return self._stored[name]
        seen = int(query.get("last_event_id", ["-1"])[0])
        return _forms.interaction_events(self._stored[name])[seen + 1 :]

    def _interaction_calls(self, frame: Json) -> list[Json]:
        """On connecting to an interaction, its calls."""
        if frame.get("event_type") != "interaction.connect":
            return []
        calls = [
            {
                "event_type": "function_call",
                "call_id": s["id"],
                "name": s["name"],
                "arguments": s["arguments"],
            }
            for s in each(self._stored.get(frame["id"]), "steps")
            if s["type"] == "function_call"
        ]
        return [{"events": calls}]


def refusals(declarations: list[Json], backend: Backend, *, is_live: bool) -> Iterator[str]:
    """Each fault in the declarations of a request, as they were sent."""
    sent = [each for each in declarations if not _is_function(each)]  # no interaction's
    if is_live:  # which ignores the JSON field
        sent = [{key: each.get(key) for key in ("name", "parameters")} for each in sent]
    tools, findings = check_set(read_tools({"function_declarations": sent}), Policy())
    for finding in (*findings, *too_many(len(tools), Policy())):
        if finding.severity == "error" and finding.rule in _ERRORS_IN_EITHER_FIELD:
            yield f"{finding.tool}: {finding.message}"
    for index, tool in enumerate(tools):
        for fault in _faults(tool.graph, backend) if tool.graph else ():
            yield f"function_declarations[{index}]: {fault}"


def _faults(graph: Graph, backend: Backend) -> Iterator[str]:
    if has_bare_branches(graph):
        yield "the root has branches, and no type"
    if has_tuple_items(graph):
        yield "`items` is a list"
    for rule, run, moves_on in CHECKS[Subject.SCHEMA] if graph.typed else ():
        # Such an object is taken, and comes back empty.
        if backend in moves_on and rule.name != "object-without-properties":
            yield from (f"{graph.path(each.node)} {each.message}".strip() for each in run(graph))
