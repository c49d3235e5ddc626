"""`bisect`: the requests of the search."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from google.genai import types
from google.genai.client import Client

from safetools._bisect.diagnosis import Diagnosis, Trial
from safetools._bisect.search import Search, permissive
from safetools._declarations.sdk_form import builtin_tool, declaration_as_given
from safetools._declarations.shapes import read_tools
from safetools._errors import raise_errors
from safetools._names import counted
from safetools._sdk.base import models_of
from safetools._wire.guard import Guard

# High enough that a used-up budget is not the cause, and within what every Gemini 2.5 and 3 takes.
_OUTPUT_LIMIT = 32_768


def bisect(
    client: Client,
    *,
    model: str,
    contents: Any,
    tools: object,
    config: types.GenerateContentConfigOrDict | None = None,
    confirm: int = 5,
    max_calls: int = 100,
    reproduces: Callable[[types.GenerateContentResponse], bool] | None = None,
    on_call: Callable[[Trial], object] | None = None,
) -> Diagnosis:
    """Find the tool and the property that make a turn collapse, and a rename that cures it.

    The declarations are sent as they are given, past any guard. No tool is ever run.

    Args:
        config: The failing request's other settings. `tools` replaces its tools.
        confirm: How many equal requests must fail before the search begins.
        max_calls: No more requests than this are sent.
        reproduces: Whether a response shows the fault. By default, `MALFORMED_FUNCTION_CALL`.
        on_call: Called with each trial as it ends.

    An error from the API is no verdict. It is raised, with the trials so far in a note.
    """
    if confirm < 1 or max_calls < 0:
        raise ValueError("confirm must be at least 1, and max_calls at least 0")
    read = read_tools(tools)
    raise_errors(read.findings)
    if not read.declarations:
        raise ValueError("there are no function declarations in `tools`")
    declarations = [declaration_as_given(declaration) for declaration in read.declarations]
    builtins = [builtin_tool(fields) for fields, _ in read.builtins]
    settings = types.GenerateContentConfig.model_validate(config or {})

    def fails(indexes: Sequence[int], rename: Mapping[str, str]) -> bool:
        models = models_of(client, Guard(permissive(rename)) if rename else None)
        trial = _with_tools(settings, [declarations[index] for index in indexes], builtins)
        response = models.generate_content(model=model, contents=contents, config=trial)
        return bool((reproduces or _is_malformed)(response))

    search = Search(read.declarations, fails, max_calls, on_call)
    try:
        return search.run(confirm)
    except Exception as error:
        headline = f"safetools.bisect stopped after {counted(len(search.trials), 'trial')}"
        error.add_note("\n  ".join([headline, *map(str, search.trials)]))
        raise


def _is_malformed(response: types.GenerateContentResponse) -> bool:
    reasons = (candidate.finish_reason for candidate in response.candidates or ())
    return types.FinishReason.MALFORMED_FUNCTION_CALL in reasons


def _with_tools(
    config: types.GenerateContentConfig,
    declarations: list[types.FunctionDeclaration],
    builtins: list[types.Tool],
) -> types.GenerateContentConfig:
    functions = [types.Tool(function_declarations=declarations)] if declarations else []
    tool_config = config.tool_config
    if tool_config and (choice := tool_config.function_calling_config):
        names = {declaration.name for declaration in declarations}
        allowed = [name for name in choice.allowed_function_names or () if name in names]
        choice = choice.model_copy(update={"allowed_function_names": allowed or None})
        update = {"function_calling_config": choice if declarations else None}
        tool_config = tool_config.model_copy(update=update)
    changes = {
        "tools": [*functions, *builtins] or None,
        "tool_config": tool_config,
        "max_output_tokens": config.max_output_tokens or _OUTPUT_LIMIT,
        "automatic_function_calling": types.AutomaticFunctionCallingConfig(disable=True),
    }
    if "automatic_continuation" in type(config).model_fields:  # it would send uncounted requests
        changes["automatic_continuation"] = False
    return config.model_copy(update=changes)
