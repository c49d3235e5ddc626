"""Builders of histories, and one history for each fault that is mended."""

from support import config, obj, tool

BARE = "Request contains an invalid argument."
MODEL = "gemini-3.8-flash"
TOOLS = config(tool(obj("city"), "a"), tool(name="b"))
IMAGE = {"inline_data": {"mime_type": "image/png", "data": b"png"}}


def user(*parts, role="user"):
    return {"role": role, "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}


def model(*parts):
    return user(*parts, role="model")


def call(name, signature=b"own", id=None):
    return {"function_call": {"name": name, "id": id or f"{name}1"}, "thought_signature": signature}


def result(name, response=None, /, **fields):
    named = {"name": name, "id": f"{name}1", "response": response or {"output": "ok"}}
    return {"function_response": named | fields}


GO, A, AB = user("go"), model(call("a")), model(call("a"), call("b", None))
FOREIGN = {False: b"vertex-signed!!", True: b"signature"}  # by whether the request is to Vertex
SEARCH = {"tools": [{"google_search": {}}, *TOOLS["tools"]]}
REF = {"schema": [{"$ref": "#/é"}]}


def history(fault, vertexai=False):
    return {
        "unsigned-call": [GO, model(call("a", None)), user(result("a"))],
        "refused-signature": [GO, model(call("a", FOREIGN[vertexai])), user(result("a"))],
        "tool-role": [GO, A, user(result("a"), role="tool")],
        "unpaired-result": [GO, AB, user(result("b", name=""), result("a", name=""))],
        "unpaired-result named after its id": [GO, A, user(result("a", name="a1", id=None))],
        "unpaired-result of one tool": [
            GO,
            model(call("a"), call("a", None, "a2")),
            user(*[result("a", name="", id=None)] * 2),
        ],
        "assistant-role": [GO, user(call("a"), role="assistant"), user(result("a"))],
        "unanswered-call": [GO, A, user("again")],
        "unanswered-call of two": [GO, AB, user(result("b"))],
        "stray-result": [GO, user(result("a")), model("Done."), user("again")],
        "empty-content": [GO, model(), user("again")],
        "empty-content text": [GO, model(""), user("", "again")],
        "opening-call": [A, user(result("a"))],
        "split-turn": [GO, model("Let me see."), A, user(result("a"))],
        "split-turn results": [GO, AB, user(result("a")), user(result("b"))],
        "part-after-result": [GO, A, user(result("a"), "Be brief.")],
        "part-after-result media": [GO, AB, user(result("a"), IMAGE, result("b"))],
        "ref-in-result": [GO, A, user(result("a", REF))],
        "builtins-beside-functions": [GO],
        "all": [
            model("Let me see."),
            model(call("a", FOREIGN[vertexai])),
            user(result("a", REF, name=""), role="tool"),
            model(),
            model(call("b", None), call("a", None, "a2")),
            user(result("b")),
            user(result("a", id="a2"), IMAGE, role="function"),
        ],
    }[fault]


ON_BOTH = [
    *("unsigned-call", "refused-signature", "tool-role", "unpaired-result", "empty-content"),
    *("opening-call", "split-turn", "split-turn results", "ref-in-result", "all"),
    *("unpaired-result named after its id", "unpaired-result of one tool", "assistant-role"),
    *("unanswered-call", "unanswered-call of two", "stray-result"),
]
ROWS = [
    *((fault, vertexai) for fault in ON_BOTH for vertexai in (False, True)),
    *((f, True) for f in ("empty-content text", "part-after-result", "part-after-result media")),
    ("builtins-beside-functions", False),
]
