"""`bisect`: builds the failing request, and sends it again with fewer tools."""

import dataclasses
import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from google.genai import types

from safetools._base.errors import MalformedCallError, TranslationError, raise_errors
from safetools._base.fields import GROUP_KEYS, Json, each, edit, get, listed, replace, without
from safetools._base.frozen import FrozenMap
from safetools._base.incident import MASK, read_incident
from safetools._base.names import counted, printable
from safetools._base.policy import Policy, as_options, resolve
from safetools._base.turn import LOSSES, Turn
from safetools._bisect.diagnosis import Diagnosis, Trial
from safetools._bisect.renames import with_renames
from safetools._bisect.search import Search
from safetools._check.placement import gemini_fields, rules_that_move
from safetools._client.installation import active_guard
from safetools._client.sdk.hooks import Client
from safetools._client.sdk.proxy import models_of
from safetools._guard.generate.parts import AnswerParts
from safetools._guard.guard import Guard
from safetools._guard.scope import Scope, with_names
from safetools._guard.turns.outcomes import KINDS, kinds_of_loss
from safetools._toolbox.registered import builtin_tool
from safetools._tools.declaration import Declaration
from safetools._tools.keys import SCHEMA_KEYS
from safetools._tools.shapes import AnyTools, read_tools

# High enough that a used-up budget is not the cause, and within what every Gemini 2.5 and 3 takes.
_OUTPUT_LIMIT = 32_768
_CHOICE = ("toolConfig", "functionCallingConfig")


class FailingRequest(Protocol):
    """A request to search in. `policy` is the one that its trials are sent under."""

    model: str
    policy: Policy
    kinds: Collection[str]  # the kinds of loss that count as its fault
    declarations: list[Declaration]

    def declarations_as_json(self) -> list[Json]:
        """Its declarations as the guard gets them from the SDK."""

    def with_tools(self, indexes: Sequence[int]) -> dict[str, Any]:
        """The `contents` and `config` of this request with only these of its functions."""


def _controlled(config: types.GenerateContentConfig) -> types.GenerateContentConfig:
    """`config`, changed so that no tool is run and no uncounted request is sent."""
    changes: dict[str, Any] = {
        "automatic_function_calling": types.AutomaticFunctionCallingConfig(disable=True)
    }
    if "automatic_continuation" in type(config).model_fields:
        changes["automatic_continuation"] = False
    return config.model_copy(update=changes)


class GivenRequest:
    """A request from the arguments of `bisect`."""

    def __init__(
        self, model: str, contents: Any, tools: object, config: Any, policy: Policy
    ) -> None:
        read = read_tools(tools)
        raise_errors(read.findings)
        if not read.declarations:
            raise ValueError("there are no function declarations in `tools`")
        self.model, self.policy, self.declarations = model, policy, read.declarations
        self.kinds: Collection[str] = LOSSES
        self._contents = contents
        self._functions = [
            types.FunctionDeclaration.model_validate(gemini_fields(each, policy.ignore))
            for each in read.declarations
        ]
        self._builtins = [builtin_tool(fields) for fields, _ in read.builtins]
        self._config = _controlled(types.GenerateContentConfig.model_validate(config or {}))

    def declarations_as_json(self) -> list[Json]:
        return [each.model_dump(exclude_none=True) for each in self._functions]

    def with_tools(self, indexes: Sequence[int]) -> dict[str, Any]:
        config, declarations = self._config, [self._functions[index] for index in indexes]
        functions = [types.Tool(function_declarations=declarations)] if declarations else []
        tool_config = config.tool_config
        if tool_config and (choice := tool_config.function_calling_config):
            names = {declaration.name for declaration in declarations}
            allowed = [name for name in choice.allowed_function_names or () if name in names]
            choice = choice.model_copy(update={"allowed_function_names": allowed or None})
            update = {"function_calling_config": choice if declarations else None}
            tool_config = tool_config.model_copy(update=update)
        changes = {
            "tools": [*functions, *self._builtins] or None,
            "tool_config": tool_config,
            "max_output_tokens": config.max_output_tokens or _OUTPUT_LIMIT,
        }
        return {"contents": self._contents, "config": config.model_copy(update=changes)}


class IncidentRequest:
    """The request of an incident. The options that `policy` sets go over those that it had."""

    def __init__(
        self, incident: MalformedCallError | str | os.PathLike[str], policy: Policy
    ) -> None:
        if isinstance(incident, MalformedCallError):
            name, saved = "the incident", incident._incident()
        else:
            name, saved = printable(os.fspath(incident)), read_incident(incident)
        try:
            self._read(saved, policy)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ValueError(f"{name} cannot be bisected: {cause}") from None

    def _read(self, saved: Json, policy: Policy) -> None:
        request = saved["request"]
        if saved.get("api", "generate") != "generate" or not isinstance(request, dict):
            raise ValueError(
                "only a request of models.generate_content or of a chat can be sent again; give "
                "bisect the model, a prompt and the tools instead"
            )
        if get(request, "cachedContent"):
            raise ValueError("its tools are in a cache; give bisect the tools and a prompt instead")
        if not isinstance(saved["model"], str):
            raise ValueError("its `model` is not text")
        resource = str(saved.get("resource") or "")
        is_plain = resource.startswith(("models/", "publishers/google/")) or not resource
        self.model = saved["model"] if is_plain else resource
        self.kinds: Collection[str] = kinds_of_loss(saved.get("kind", "all"))
        earlier = resolve(None, saved.get("policy", {}))
        self.policy = _over(policy, earlier)

        originals = saved.get("originals", {})
        sent = each(request, "tools", "functionDeclarations")
        self._functions = [
            {**without(one, *SCHEMA_KEYS), **originals[name]} if name in originals else one
            for one in sent
            for name in [one.get("name")]
        ]
        if not self._functions:
            raise ValueError("its request has no function declarations")
        read = read_tools({"function_declarations": self._functions})
        raise_errors(read.findings)
        self.declarations = read.declarations
        others = (without(tool, *GROUP_KEYS) for tool in listed(get(request, "tools")))
        self._builtins = [tool for tool in others if tool]
        request = edit(request, ("contents", "parts"), _without_masked_file)
        self._body = _in_original_names(
            without(request, "tools", "continuationToken"), self, earlier
        )

    def declarations_as_json(self) -> list[Json]:
        return self._functions

    def with_tools(self, indexes: Sequence[int]) -> dict[str, Any]:
        functions = [self._functions[index] for index in indexes]
        names = {function["name"] for function in functions}

        def narrow(choice: Json) -> Json:
            allowed = [n for n in listed(get(choice, "allowedFunctionNames")) if n in names]
            choice = without(choice, "allowedFunctionNames", "streamFunctionCallArguments")
            return {**choice, "allowedFunctionNames": allowed} if allowed else choice

        body = edit(self._body, _CHOICE, narrow if functions else lambda choice: {})
        tools = [*([{"functionDeclarations": functions}] if functions else []), *self._builtins]
        options = types.HttpOptions(extra_body={**body, "tools": tools} if tools else body)
        config = _controlled(types.GenerateContentConfig(http_options=options))
        return {"contents": "replaced by extra_body", "config": config}


def _without_masked_file(part: Json) -> Json:
    """A part of an incident, less any file whose address is masked, and so cannot be fetched."""

    def is_masked(holder: Json) -> bool:
        return MASK in str(get(holder, "fileData", "fileUri"))

    def unmasked(parts: Any) -> list[Json]:
        return [inner for inner in each(parts) if not is_masked(inner)]

    if is_masked(part):
        return {"text": "[A file stood here.]"}
    return dict(edit(part, ("functionResponse",), lambda r: replace(r, "parts", unmasked)))


def _over(policy: Policy, earlier: Policy) -> Policy:
    return dataclasses.replace(
        resolve(earlier, as_options(policy)),
        rename={**earlier.rename, **policy.rename},
        rename_tools={**earlier.rename_tools, **policy.rename_tools},
    )


def _in_original_names(body: Json, request: FailingRequest, policy: Policy) -> Any:
    """The request's history in the application's names, so that a trial's rename applies to it."""
    guard = Guard(policy, mode="trial")
    scope = Scope(guard, guard.checker.check(request.declarations_as_json(), is_gemini=True))
    turn = AnswerParts(scope)

    def restore(part: Json) -> Any:
        try:
            return turn.part(part)
        except TranslationError:  # it went as it stood
            return part

    body = edit(body, ("contents", "parts"), restore)
    return edit(body, _CHOICE, lambda c: with_names(c, "allowedFunctionNames", scope.original_name))


def bisect(
    client: Client,
    *,
    model: str | None = None,
    contents: types.ContentListUnion | types.ContentListUnionDict | None = None,
    tools: AnyTools | None = None,
    config: types.GenerateContentConfigOrDict | None = None,
    incident: MalformedCallError | str | os.PathLike[str] | None = None,
    confirm: int = 5,
    max_calls: int = 100,
    reproduces: Callable[[types.GenerateContentResponse], bool] | None = None,
    on_call: Callable[[Trial], object] | None = None,
) -> Diagnosis:
    """Find the tool and the property that make a turn collapse, and a rename that cures it.

    Give `model`, `contents` and `tools`, or an `incident`. If the client is guarded, its renames
    apply to every trial, and its refusals and retries do not. No tool is ever run.

    Args:
        config: The failing request's other settings. `tools` replaces its tools.
        incident: A `MalformedCallError`, or the file that it saved. `model` may replace its model.
        confirm: How many equal requests must fail for the fault to count as steady. If twice as
            many pass, it is not reproduced.
        max_calls: No more requests than this are sent.
        reproduces: Whether a response shows the fault. By default, the incident's own kind of
            loss does or, with no incident, any lost turn.
        on_call: Called with each trial as it ends.

    An error from the API is no verdict. It is raised, with the trials so far in a note.
    """
    if confirm < 1 or max_calls < 0:
        raise ValueError("confirm must be at least 1, and max_calls at least 0")
    guard = active_guard(client)
    policy = guard.policy if guard else Policy()
    request: FailingRequest
    if incident is None:
        if model is None or contents is None or tools is None:
            raise TypeError("bisect() needs `model`, `contents` and `tools`, or an `incident`")
        if guard is None or guard.observes:
            policy = Policy(ignore=rules_that_move() | {*policy.ignore})
        request = GivenRequest(model, contents, tools, config, policy)
    elif contents is None and tools is None and config is None:
        request = IncidentRequest(incident, policy)
        request.model = model or request.model
    else:
        raise TypeError("an incident has its own `contents`, `tools` and `config`")
    return run(client, request, confirm, max_calls, reproduces, on_call)


def run(
    client: Client,
    request: FailingRequest,
    confirm: int,
    max_calls: int,
    reproduces: Callable[[types.GenerateContentResponse], bool] | None,
    on_call: Callable[[Trial], object] | None,
) -> Diagnosis:
    turns: list[Turn] = []

    @functools.lru_cache(maxsize=2)
    def models(rename: FrozenMap) -> Any:
        guard = Guard(with_renames(request.policy, rename), on_turn=turns.append, mode="trial")
        # The history may have calls to tools that a trial leaves out.
        everything = guard.checker.check(request.declarations_as_json(), is_gemini=True)
        guard.registered = lambda: everything
        return models_of(client, guard)

    def fails(indexes: Sequence[int], rename: Mapping[str, str]) -> bool:
        turns.clear()
        arguments = {"model": request.model, **request.with_tools(indexes)}
        if {kind.needs_a_stream for kind in KINDS if kind.name in request.kinds} == {True}:
            chunks = models(FrozenMap(rename)).generate_content_stream(**arguments)
            response = [types.GenerateContentResponse(), *chunks][-1]
        else:
            response = models(FrozenMap(rename)).generate_content(**arguments)
        if reproduces:
            return bool(reproduces(response))
        return any(turn.outcome in request.kinds for turn in turns)

    search = Search(request.declarations, fails, max_calls, on_call, request.policy)
    try:
        return search.run(confirm)
    except Exception as error:
        headline = f"safetools.bisect stopped after {counted(len(search.trials), 'trial')}"
        error.add_note("\n  ".join([headline, *map(str, search.trials)]))
        raise
