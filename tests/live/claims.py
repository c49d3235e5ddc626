"""One small case for each claim that safetools makes about Gemini.

A case is a function of a `Trial` and a client. It gives `SERVED`, or what came in place of that.
"""

import asyncio
import base64
import functools
import json
from collections.abc import Callable
from typing import NamedTuple

from safetools import GuardedClient

from support import HAS_INTERACTIONS, STRING, obj

SERVED, NOT_IN_THE_SDK = "served", "not in this google-genai"
PROMPT = "Use the tool to get the forecast for Oslo."
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def declaration(schema, field="parameters"):
    return {"name": "forecast", "description": "Get the forecast.", field: schema}


FORECAST = declaration(obj("city", required=["city"]))
TOOLS = [{"functionDeclarations": [FORECAST]}]


def calling(mode):
    return {"toolConfig": {"functionCallingConfig": {"mode": mode}}}


class Claim(NamedTuple):
    """`covers` is the rule, the fault or the kind of loss that it tries."""

    name: str
    covers: str
    case: Callable
    must_be_served: bool = True  # not if the guard has no mend for it
    needs_interactions: bool = False

    def holds_for(self, row):
        return row[-1] in (SERVED, NOT_IN_THE_SDK) or not self.must_be_served


class Trial:
    """A model on one back end. `connect` makes a plain client from `http_options`."""

    def __init__(self, connect, wire, model, live_model):
        self.wire, self.model, self.live_model = wire, model, live_model
        self.plain = connect(http_options={"httpx_client": wire})
        self.backend = "Vertex" if self.plain.vertexai else "Developer API"

    def row(self, claim):
        """The claim, the model, the back end, and what a plain and a guarded client get."""
        clients = self.plain, GuardedClient(self.plain, auto_rename=True)
        model = self.live_model if claim.covers.startswith("live") else self.model
        return [claim.name, model, self.backend, *(self.outcome(claim, each) for each in clients)]

    def outcome(self, claim, client):
        if claim.needs_interactions and not HAS_INTERACTIONS:
            return NOT_IN_THE_SDK
        try:
            return claim.case(self, client)
        except Exception as error:  # whose text may name the project
            status = getattr(error, "status_code", None) or getattr(error, "code", None)
            return f"error {status}" if isinstance(status, int) else type(error).__name__
        finally:
            self.wire.stage = None

    def generate(self, client, **body):
        """Send fields as they are, where the SDK would raise on some and respell others."""
        settings = {"http_options": {"extra_body": body}}
        return client.models.generate_content(model=self.model, contents=PROMPT, config=settings)

    @functools.cached_property
    def signed_call(self):
        """A part with a call that the model has really made, and its signature."""
        parts = self.generate(self.plain, tools=TOOLS, **calling("ANY")).parts
        part = next(each for each in parts if each.function_call)
        return json.loads(part.model_dump_json(exclude_none=True, by_alias=True))


def turn(response, is_right=None):
    """Whether a turn is healthy and, with `is_right`, whether it has a call with such arguments."""
    reason = response.candidates[0].finish_reason if response.candidates else None
    calls = response.function_calls or ()
    if reason != "STOP":
        return getattr(reason, "value", "no candidate")
    if is_right:
        return SERVED if any(is_right(each.args) for each in calls) else "no such call"
    return SERVED if calls or any(part.text for part in response.parts or ()) else "empty"


# Names


REMINDER = {
    "name": "remind",
    "description": "Remind the user of something after a delay.",
    "parameters": obj("note", "in", required=["note", "in"]),
}
REMIND = "Use the tool to remind me in ten minutes to water the ferns."


def keyword(trial, client):
    tools = [{"functionDeclarations": [REMINDER]}]
    response = trial.generate(client, tools=tools, contents=[user(REMIND)])
    return turn(response, lambda args: set(args) == {"note", "in"})


def keyword_on_live(trial, client):
    return live_call(trial, client, REMINDER, REMIND, {"note", "in"})


def live_call(trial, client, declared, prompt, keys):
    async def converse():
        settings = {
            "response_modalities": ["AUDIO"],
            "tools": [{"function_declarations": [declared]}],
        }
        async with client.aio.live.connect(model=trial.live_model, config=settings) as session:
            await session.send_realtime_input(text=prompt)
            async for message in session.receive():
                for call in message.tool_call.function_calls if message.tool_call else ():
                    return SERVED if set(call.args or ()) == keys else "no such call"
        return "no such call"

    trial.wire.spend()
    return asyncio.run(asyncio.wait_for(converse(), 60))


# Schemas


def with_city(schema, **more):
    return obj({"city": schema}, required=["city"], **more)


MOVES = {
    "needs-json-schema": with_city(STRING, additionalProperties=False),
    "object-without-properties": with_city(
        {"type": "object", "description": "Its name, as a map."}
    ),
    "array-without-items": with_city({"type": "array"}),
    "empty-enum-value": with_city({"type": "string", "enum": ["Oslo", ""]}),
    "misplaced-keyword": with_city({"type": "string", "items": STRING}),
    "missing-type": with_city({"description": "Its name."}),
    "any-of-siblings": with_city({"type": "string", "anyOf": [STRING]}),
    "ref-siblings": with_city({"ref": "#/defs/name", "title": "City"}, defs={"name": STRING}),
}
REWRITES = {
    "old-draft-keyword": with_city({"type": "array", "items": [STRING]}),
    "root-not-object": {"anyOf": [with_city(STRING), obj("code", required=["code"])]},
}


def moved(field, schema, trial, client):
    tools = [{"functionDeclarations": [declaration(schema, field)]}]
    response = trial.generate(client, tools=tools, **calling("ANY"))
    return turn(response, lambda args: any(args.values()))


def json_schema_on_live(trial, client):
    declared = declaration(FORECAST["parameters"], "parameters_json_schema")
    return live_call(trial, client, declared, PROMPT, {"city"})


# Histories


def user(*parts, role="user"):
    return {"role": role, "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}


def model(*parts):
    return user(*parts, role="model")


def histories(signed, is_vertex):
    """A history with each fault, made of a real call."""
    made = signed["functionCall"]
    own_id = {"id": made["id"]} if "id" in made else {}
    second = {"functionCall": {"name": "forecast", "args": {"city": "Rome"}}}
    second["functionCall"] |= {"id": "second"} if own_id else {}

    def result(call=signed, response=None, **fields):
        named = {key: value for key, value in call["functionCall"].items() if key != "args"}
        return {
            "functionResponse": {**named, "response": response or {"output": "Rain."}, **fields}
        }

    ask, asked = user(PROMPT), model(signed)
    with_id = {**signed, "functionCall": {"id": "first", **made}}
    foreign = "c2lnbmF0dXJl" if is_vertex else "dmVydGV4LXNpZ25lZCEh"
    image = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(PIXEL).decode()}}
    return {
        "tool-role": [ask, asked, user(result(), role="tool")],
        "assistant-role": [user("Hello."), user("Hello.", role="assistant"), ask],
        "empty-content": [user("Hello."), model(), ask],
        "split-turn": [ask, model(signed, second), user(result()), user(result(second))],
        "unpaired-result": [ask, asked, user(result(name=""))],
        "unanswered-call": [ask, asked, user("Never mind. Say hello.")],
        "stray-result": [user(result())],
        "refused-id": [ask, model(with_id), user(result(with_id))],
        "part-after-result": [ask, asked, user(result(), "Be brief.")],
        "ref-in-result": [ask, asked, user(result(response={"sky": {"$ref": "#/rain"}}))],
        "opening-call": [asked, user(result())],
        "refused-signature": [ask, model({**signed, "thoughtSignature": foreign}), user(result())],
        "unsigned-call": [ask, model({"functionCall": made}), user(result())],
        "builtins-beside-functions": [ask],
        "shared-id": [ask, model(with_id, with_id), user(result(with_id), result(with_id))],
        "empty-message": [ask, model("Rain."), user()],
        "ends-with-model": [ask, model("It will")],
        "healthy": [ask, asked, user(result())],
        "media": [ask, asked, user(result(parts=[image]))],
    }


UNMENDED = ("shared-id", "empty-message", "ends-with-model")
FAULTS = [
    name for name in histories({"functionCall": {}}, False) if name not in ("healthy", "media")
]


def history(name, trial, client):
    contents = histories(trial.signed_call, trial.plain.vertexai)[name]
    tools = [*TOOLS, *[{"googleSearch": {}}] * (name == "builtins-beside-functions")]
    return turn(trial.generate(client, tools=tools, contents=contents))


def interact(trial, client, **body):
    request = {"tools": [{"type": "function", **FORECAST}], **body}
    return client.interactions.create(
        model=trial.model, input=PROMPT, store=False, extra_body=request
    )


def result_with_no_call_id(trial, client):
    steps = [{"type": "function_result", "name": "forecast", "result": "Rain."}]
    return SERVED if interact(trial, client, input=steps).steps else "empty"


# A retry's feedback. A model cannot be made to lose a turn, so the first answer is staged. A wrong
# call is a real one, with its signature, to a declaration that was changed on its way.

LEAK = "print(default_api.forecast(city='Oslo'))"


class Loss(NamedTuple):
    kind: str
    mode: str = "AUTO"
    text: str = ""
    respelt: tuple = ()
    after_a_result: bool = False


LOSSES = {
    "a wrong key": Loss("altered", respelt=('"city"', '"city_name"')),
    "a tool that was not offered": Loss("unexpected", respelt=('"forecast"', '"weather"')),
    "UNEXPECTED_TOOL_CALL": Loss("unexpected"),
    "a malformed turn": Loss("malformed"),
    "a call where none is allowed": Loss("malformed", "NONE"),
    "a leak": Loss("leaked", text=LEAK),
    "silence after a result": Loss("empty", after_a_result=True),
    "text where a call is required": Loss("empty", "ANY", "No."),
}
_REASONS = {"malformed": "MALFORMED_FUNCTION_CALL", "unexpected": "UNEXPECTED_TOOL_CALL"}


def _is_healthy(loss, calls, text):
    """Whether the caller has something else than the staged loss."""
    is_right = all(name == "forecast" and set(args) == {"city"} for name, args in calls)
    return is_right and bool(calls or text not in ("", loss.text))


def retry_on_generate(loss, trial, client):
    candidate = {"finishReason": _REASONS.get(loss.kind, "STOP")}
    candidate |= {"content": model(loss.text)} if loss.text else {}
    body = {"tools": TOOLS, "generationConfig": {"seed": 1}, **calling(loss.mode)}
    if loss.after_a_result:
        body["contents"] = histories(trial.signed_call, False)["healthy"]
    trial.wire.stage = _stage(loss, {"candidates": [candidate]})
    response = trial.generate(client, **body)
    calls = [(each.name, each.args) for each in response.function_calls or ()]
    text = "".join(part.text or "" for part in response.parts or ())
    return SERVED if _is_healthy(loss, calls, text) else "lost"


def retry_on_interactions(loss, trial, client):
    lost = {"id": "staged", "status": "completed"}
    if loss.kind in _REASONS:
        lost |= {"status": "failed", "errors": [{"code": _REASONS[loss.kind].lower()}]}
    elif loss.text:
        lost["steps"] = [{"type": "model_output", "content": [{"type": "text", "text": loss.text}]}]
    body = {"generation_config": {"seed": 1, "tool_choice": loss.mode.lower()}}
    if loss.after_a_result:
        steps = interact(trial, trial.plain).model_dump(mode="json", exclude_none=True)["steps"]
        results = [
            {"type": "function_result", "call_id": s["id"], "name": s["name"], "result": "Rain."}
            for s in steps
            if s["type"] == "function_call"
        ]
        prompt = {"type": "user_input", "content": [{"type": "text", "text": PROMPT}]}
        body["input"] = [prompt, *steps, *results]
    trial.wire.stage = _stage(loss, lost)
    steps = interact(trial, client, **body).steps or ()
    calls = [(step.name, step.arguments) for step in steps if step.type == "function_call"]
    text = "".join(b.text for s in steps if s.type == "model_output" for b in s.content or ())
    return SERVED if _is_healthy(loss, calls, text) else "lost"


def _stage(loss, answer):
    return (lambda body: body.replace(*loss.respelt)) if loss.respelt else answer


CLAIMS = [
    Claim("The keyword `in`, and its alias", "keyword", keyword),
    Claim("The same on Live", "live", keyword_on_live),
    Claim("Schema on Live: `live-typed-only`", "live-typed-only", json_schema_on_live),
    *(
        Claim(f"Schema: `{rule}`", rule, functools.partial(moved, field, schema))
        for field, schemas in (("parameters", MOVES), ("parametersJsonSchema", REWRITES))
        for rule, schema in schemas.items()
    ),
    *(
        Claim(f"History: `{name}`", name, functools.partial(history, name), name not in UNMENDED)
        for name in FAULTS
    ),
    Claim(
        "History: `unidentified-result`", "unidentified-result", result_with_no_call_id, False, True
    ),
    Claim("An image in a result", "media", functools.partial(history, "media")),
    *(
        Claim(
            f"Retry on {api}, after {name}",
            loss.kind,
            functools.partial(case, loss),
            True,
            api == "Interactions",
        )
        for api, case in (("generate", retry_on_generate), ("Interactions", retry_on_interactions))
        for name, loss in LOSSES.items()
    ),
]
