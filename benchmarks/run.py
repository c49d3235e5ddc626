"""Prints what the guard costs. `docs/benchmarks.md` has the method and the current figures."""

import compileall
import functools
import itertools
import json
import logging
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google import genai
from google.genai import types
from measuring import (
    CORPUS,
    POLICY,
    Work,
    answer,
    client,
    compare,
    cpu,
    declaration,
    declarations,
    httpx,
    show,
)
from ruamel.yaml import YAML

import safetools
from safetools import GuardedClient, Toolbox, install, plan
from safetools._guard.refused.draft import RequestDraft
from safetools._guard.refused.faults import examine

DRAFT: dict[str, Any] = {"$schema": "http://json-schema.org/draft-07/schema#"}
LEAK_FORMS = (
    "<tool_code></tool_code>",
    "```tool_code\nf()\n```\n",
    "```py\ndefault_api.f()\n```\n",
    "default_api.f() ",
    "call:default_api:f{} ",
    '<invoke name="f"/>',
    '{"name": "f", "args": ',
    "- default_api.send()\n",
)


def request(
    kind: Any, tools: int = 0, turns: int = 0, *, typed: bool = False, renames: bool = True
) -> Work:
    key, wire_key = ("from", "from_") if renames else ("sender", "sender")
    call = {
        "functionCall": {"name": "send", "args": {wire_key: "a", "to": "b"}},
        "thoughtSignature": "c2ln" * 150,
    }
    sender = client(
        kind,
        answer(call if tools else {"text": "Hello."}),
        **(POLICY if renames and kind is not genai.Client else {}),
    )
    declared = declarations(tools, key)
    if typed:  # the toolbox puts each schema that fits into `parameters`
        renamed = [{"parameters": each.pop("parametersJsonSchema"), **each} for each in declared]
        tool_list = Toolbox(renamed, **POLICY).tools
    else:
        tool_list = [types.Tool.model_validate({"function_declarations": declared})]
    config = types.GenerateContentConfig(tools=[*tool_list]) if tools else None
    turn = [
        types.ModelContent(
            [types.Part.from_function_call(name="send", args={key: "a", "to": "b"})]
        ),
        types.UserContent(
            [types.Part.from_function_response(name="send", response={"output": "ok"})]
        ),
    ]
    contents: Any = [types.UserContent("Go."), *turn * turns]
    return lambda: sender.models.generate_content(model="m", contents=contents, config=config)


def with_dicts(kind: Any, count: int, field: str, **more: Any) -> Work:
    """A request whose tools are dicts, with each schema under `field` and given `more` keywords."""
    tools = [declaration(f"tool{n}", [f"field_{n}_{k}" for k in range(8)]) for n in range(count)]
    tools = [{field: each.pop("parametersJsonSchema") | more, **each} for each in tools]
    sender = client(kind, answer({"text": "Hello."}))
    config: Any = {"tools": [{"function_declarations": tools}]}
    return lambda: sender.models.generate_content(model="m", contents="Go.", config=config)


def stream(kind: Any) -> Work:
    words = {"text": "A few more words. "}
    chunks = [*[answer(words, is_last=False)] * 999, answer(words)]
    body = "".join(f"data: {chunk}\n\n" for chunk in chunks)
    sender = client(kind, body, **(POLICY if kind is GuardedClient else {}))
    config = types.GenerateContentConfig(tools=[{"function_declarations": declarations(10)}])
    request: Any = {"model": "m", "contents": "Go.", "config": config}
    return lambda: sum(1 for _ in sender.models.generate_content_stream(**request))


def requests(folder: Path) -> None:
    sizes: list[tuple[str, dict[str, Any]]] = [
        ("no tools", {}),
        ("10 tools", {"tools": 10}),
        ("10 tools, with no option", {"tools": 10, "renames": False}),
        ("100 tools", {"tools": 100}),
        ("100 tools with typed Schemas", {"tools": 100, "typed": True}),
        ("200 turns of renamed history", {"tools": 1, "turns": 200}),
    ]
    for label, size in sizes:
        compare(label, request(GuardedClient, **size), request(genai.Client, **size))
    typed = (with_dicts(kind, 100, "parameters") for kind in (GuardedClient, genai.Client))
    compare("100 dict tools that need no move", *typed)
    in_json = with_dicts(genai.Client, 100, "parameters_json_schema", **DRAFT)
    compare(
        "100 dict tools that are moved",
        with_dicts(GuardedClient, 100, "parameters", **DRAFT),
        in_json,
    )
    compare("a stream of 1,000 chunks, 10 tools", stream(GuardedClient), stream(genai.Client))
    recording = functools.partial(GuardedClient, record=folder / "requests.jsonl")

    def observing(**options: Any) -> GuardedClient:
        return recording(**{**options, "auto_rename": False, "observe": True})

    for label, kind in (("recorded", recording), ("observed and recorded", observing)):
        for tools, count in (("one tool", 1), ("10 tools", 10)):
            compare(f"{tools}, {label}", request(kind, count), request(genai.Client, count))
    installed()


def installed() -> None:
    """Patches are of the whole process, so the two sides take turns by the round."""
    work, ratios, times = request(genai.Client, tools=100), [], []
    for _ in range(15):
        times.append(min(cpu(work, 5) for _ in range(5)))
        with install(**POLICY):
            ratios.append(min(cpu(work, 5) for _ in range(5)) / times[-1])
    ratio, base = statistics.median(ratios), 1000 * statistics.median(times)
    show("100 tools, under install", f"{ratio:.2f}x of {base:.2f} ms")


def process(*arguments: object, status: int = 0) -> float:
    """The seconds of CPU that a new Python process takes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True)
    assert done.returncode == status, done.stderr
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compare_processes(label: str, work: list[object], beside: list[object], rounds: int) -> None:
    pairs = [(process(*work), process(*beside)) for _ in range(rounds)]
    ratio = statistics.median(own / other for own, other in pairs)
    show(label, f"{ratio:.2f}x of {1000 * statistics.median(other for _, other in pairs):.0f} ms")


def starting(folder: Path) -> None:
    program = "from google import genai; {}genai.Client(api_key='k')"
    guarded = program.format("import safetools; safetools.install(); ")
    compare_processes("import, install, a client", ["-c", guarded], ["-c", program.format("")], 15)
    launcher = min(process("-m", "safetools", "run", "true") for _ in range(5))
    show("safetools run itself", f"{1000 * launcher:.0f} ms")


def reporting(folder: Path) -> None:
    file = folder / "turns.jsonl"
    request(functools.partial(GuardedClient, record=file), 1)()
    healthy = json.loads(file.read_text())
    lost = healthy | {"outcome": "malformed", "is_lost": True}
    turns = [t | {"names": n} for n in ("unsafe", "renamed") for t in [lost, *[healthy] * 9]]
    with file.open("w") as record:
        for number in range(1_000_000):
            turn = turns[number % 20] | {"time": healthy["time"] + number / 7}
            print(json.dumps(turn), file=record)
    parsing = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
    report = ["-m", "safetools", "report", file]
    compare_processes("report on a million turns", report, ["-c", parsing, file], 3)


def loading(folder: Path) -> None:
    small = folder / "small.json"
    small.write_text(json.dumps(declarations(3)))
    targets = {"a small file": small}
    if CORPUS.is_dir():
        targets |= {"the corpus": CORPUS, "Twilio's OpenAPI": CORPUS.parent / "openapi/twilio.json"}
    for label, target in targets.items():
        seconds = min(
            process("-m", "safetools", "lint", "--per-file", target, status=1) for _ in range(3)
        )
        show(f"safetools lint, {label}", f"{1000 * seconds:.0f} ms")
    for source in sorted(CORPUS.glob("*")):
        if source.stem in ("mcp-github", "api-kubernetes"):
            tools, as_yaml = json.loads(source.read_bytes()), folder / f"{source.stem}.yaml"
            YAML(pure=True).dump(tools, as_yaml)
            for file in (source, as_yaml):
                load = functools.partial(Toolbox(**POLICY).load, file)
                label = f"load {file.name}, {len(tools)} tools, {file.stat().st_size // 1000} kB"
                show(label, f"{1000 * min(cpu(load, 1) for _ in range(3)):.0f} ms")


def wide(count: int) -> Work:
    tool = declaration("wide", [f"field-{n}" for n in range(count)])
    return lambda: plan(tool, **POLICY)


def judging(text: str) -> Work:
    sender = client(
        GuardedClient, answer({"text": text}), retry_malformed=0, on_malformed="log", **POLICY
    )
    config: Any = {"tools": [{"function_declarations": declarations(1)}]}
    return lambda: sender.models.generate_content(model="m", contents="Go.", config=config)


def answering(schema: dict[str, Any], value: Any) -> Work:
    parameters = {"type": "object", "properties": {"a": schema}}
    toolbox = Toolbox({"name": "t", "parametersJsonSchema": parameters})
    toolbox.fallback(lambda tool, args: "ok")
    call = types.FunctionCall(name="t", args={"a": value})
    return lambda: toolbox.respond([call])


def nested_unevaluated(levels: int) -> Work:
    schema: dict[str, Any] = {"properties": {"b": {}}}
    for _ in range(levels):
        schema = {"allOf": [schema], "unevaluatedProperties": False}
    return answering(schema, {"b": "x"})


def mending(rounds: int) -> Work:
    """Only the mend, of a history whose every round has five faults in its two contents."""
    call = {"name": "send", "id": "1", "args": {}}
    result = {"name": "find", "id": "2", "response": {"$ref": "#"}}
    turn = [
        {"role": "model", "parts": [{"functionCall": call}]},
        {"role": "tool", "parts": [{"functionResponse": result}]},
    ]
    return lambda: examine(RequestDraft({"contents": turn * rounds}, "gemini-3.8-flash"))


def retrying(rounds: int) -> Work:
    """A lost turn after so many rounds, whose retry makes 100 calls that are each compared."""
    calls = [{"functionCall": {"name": "send", "args": {"to": f"new {n}"}}} for n in range(100)]
    won = {"candidates": [{"content": {"parts": calls}, "finishReason": "STOP"}]}
    lost = {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": "send()"}]}
    answers = itertools.cycle([lost, won])
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=next(answers)))
    options: Any = {"client_args": {"transport": transport}}
    sender = GuardedClient(api_key="k", http_options=options, **POLICY)
    contents: list[Any] = [{"role": "user", "parts": [{"text": "Go."}]}]
    for n in range(rounds):
        call, result = {"name": "send", "args": {"to": str(n)}}, {"name": "send", "response": {}}
        contents.append({"role": "model", "parts": [{"functionCall": call}]})
        contents.append({"role": "user", "parts": [{"functionResponse": result}]})
    tools = [{"function_declarations": declarations(1)}]
    config: Any = {"tools": tools, "http_options": {"extra_body": {"contents": contents}}}
    return lambda: sender.models.generate_content(model="m", contents="Go.", config=config)


def parallel_calls(count: int) -> Work:
    """A stream with each call in a chunk of its own."""
    call = {"functionCall": {"name": "send", "args": {"from_": "a", "to": "b"}}}
    chunks = [*[answer(call, is_last=False)] * count, answer({"text": ""})]
    sender = client(GuardedClient, "".join(f"data: {chunk}\n\n" for chunk in chunks), **POLICY)
    config: Any = {"tools": [{"function_declarations": declarations(1)}]}
    request: Any = {"model": "m", "contents": "Go.", "config": config}
    return lambda: sum(1 for _ in sender.models.generate_content_stream(**request))


def growth(folder: Path) -> None:
    signs = 'default_api.send( <tool_call> ```json {"name": "send", '
    cases: list[tuple[str, int, Callable[[int], Work]]] = [
        ("tools", 50, lambda n: request(GuardedClient, tools=n)),
        ("moved tools", 50, lambda n: with_dicts(GuardedClient, n, "parameters", **DRAFT)),
        ("turns", 50, lambda n: request(GuardedClient, tools=1, turns=n)),
        ("contents to mend", 2000, lambda n: mending(n // 2)),
        ("parallel calls in a stream", 1600, parallel_calls),
        ("rounds before a retry", 100, retrying),
        ("backticks after `tool_c`", 30_000, lambda n: judging("tool_c" + "`" * n)),
        ("beginnings of a leak", 1000, lambda n: judging(f"I wrote {signs}" * n)),
        *((f"of {form!r}", 1000, lambda n, form=form: judging(form * n)) for form in LEAK_FORMS),
        ("renamed properties", 1000, wide),
        (
            "unique objects",
            150,
            lambda n: answering({"uniqueItems": True}, [[k] for k in range(n)]),
        ),
        ("levels of unevaluatedProperties", 6, nested_unevaluated),
    ]
    for label, size, make in cases:
        compare(f"ten times {size:,} {label}", make(10 * size), make(size), scale=10)


def main() -> None:
    logging.getLogger("safetools").setLevel(logging.ERROR)
    compileall.compile_dir(Path(safetools.__file__).parent, quiet=1)  # as an install does
    source = "the corpus" if CORPUS.is_dir() else "generated tools"
    print(f"Python {platform.python_version()}, google-genai {genai.__version__}, {source}")
    with tempfile.TemporaryDirectory() as folder:
        for section in (requests, starting, reporting, loading, growth):
            if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
                section(Path(folder))


if __name__ == "__main__":
    main()
