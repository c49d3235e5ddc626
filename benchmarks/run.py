"""Prints what the guard costs. `docs/benchmarks.md` has the method and the current figures."""

import contextlib
import copy
import functools
import gc
import importlib
import json
import logging
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jsonschema
import yaml
from google import genai
from google.genai import types

from safetools import GuardedClient, SchemaError, Toolbox, install, plan
from safetools._schema.graph import Graph
from safetools.testing._samples import sample

httpx = importlib.import_module("httpx" if genai.__version__.startswith("2.") else "httpx2")

Work = Callable[[], object]

CORPUS = Path(os.environ.get("SAFETOOLS_SHARED", "no folder"), "corpus", "tools")
STRING = {"type": "string", "description": "One of the things that this tool needs to be told."}
POLICY: dict[str, Any] = {"auto_rename": True}


def declaration(name: str, names: list[str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": {n: dict(STRING) for n in names}, "required": names}
    return {"name": name, "description": "Does one thing.", "parametersJsonSchema": schema}


def declarations(count: int) -> list[dict[str, Any]]:
    """Real tools where there are some, and last the one that is renamed and called."""
    pool = [declaration(f"tool{n}", [f"field_{n}_{k}" for k in range(8)]) for n in range(117)]
    if CORPUS.is_dir():
        pool = json.loads((CORPUS / "mcp-github.json").read_bytes())
    chosen = [pool[n % len(pool)] | {"name": f"tool{n}"} for n in range(count - 1)]
    return json.loads(json.dumps([*chosen, declaration("send", ["from", "to"])]))


def answer(part: dict[str, Any]) -> str:
    return json.dumps({"candidates": [{"content": {"role": "model", "parts": [part]}}]})


def client(kind: Any, body: str, **policy: Any) -> genai.Client:
    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=body))
    made: genai.Client = kind(
        api_key="k", http_options={"client_args": {"transport": transport}}, **policy
    )
    return made


def request(kind: Any, tools: int = 0, turns: int = 0, *, typed: bool = False) -> Work:
    call = {"functionCall": {"name": "send", "args": {"from_": "a", "to": "b"}}}
    sender = client(
        kind,
        answer(call if tools else {"text": "Hello."}),
        **(POLICY if kind is GuardedClient else {}),
    )
    declared = declarations(tools)
    if typed:  # the toolbox puts each schema that fits into `parameters`
        renamed = [{"parameters": each.pop("parametersJsonSchema"), **each} for each in declared]
        tool_list = Toolbox(renamed, **POLICY).tools
    else:
        tool_list = [types.Tool.model_validate({"function_declarations": declared})]
    config = types.GenerateContentConfig(tools=[*tool_list]) if tools else None
    turn = [
        types.ModelContent(
            [types.Part.from_function_call(name="send", args={"from": "a", "to": "b"})]
        ),
        types.UserContent(
            [types.Part.from_function_response(name="send", response={"output": "ok"})]
        ),
    ]
    contents: Any = [types.UserContent("Go."), *turn * turns]
    return lambda: sender.models.generate_content(model="m", contents=contents, config=config)


def installed() -> None:
    """Patches are of the whole process, so the two sides take turns by the round."""
    work, ratios = request(genai.Client, tools=100), []
    for _ in range(15):
        plain = min(cpu(work, 5) for _ in range(5))
        with install(**POLICY):
            ratios.append(min(cpu(work, 5) for _ in range(5)) / plain)
    print(
        f"{'a repeated request with 100 tools, under install':58}{statistics.median(ratios):6.2f}x"
    )


def stream(kind: Any) -> Work:
    body = f"data: {answer({'text': 'A few more words. '})}\n\n" * 1000
    sender = client(kind, body, **(POLICY if kind is GuardedClient else {}))
    config = types.GenerateContentConfig(tools=[{"function_declarations": declarations(10)}])
    request: Any = {"model": "m", "contents": "Go.", "config": config}
    return lambda: sum(1 for _ in sender.models.generate_content_stream(**request))


def planning(tools: list[dict[str, Any]], **policy: Any) -> Work:
    """`plan` keeps no cache, so to it every declaration is one that it has never seen."""
    return lambda: [plan(each, **POLICY, **policy) for each in tools]


def wide(properties: int) -> list[dict[str, Any]]:
    return [declaration("wide", [f"field-{n}" for n in range(properties)])]


def cpu(work: Work, repeats: int) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def compare(label: str, work: Work, beside: Work, *, scale: int = 1) -> None:
    """The two take turns, call by call. The figure is the median ratio of nine rounds.

    `beside` runs `scale` times a turn, so that both sides meet the garbage collector as often.
    """
    work(), beside()
    gc.collect()
    gc.freeze()  # or one side pays, by chance, for a pass over all that the SDK has imported
    turns = 2 * max(1, int(0.2 / cpu(work, 1)))
    ratios, times = [], []
    for _ in range(9):
        seconds = [0.0, 0.0]
        for turn in range(turns):
            for index in (0, 1) if turn % 2 else (1, 0):
                seconds[index] += cpu(beside, scale) if index else cpu(work, 1)
        ratios.append(seconds[0] / seconds[1])
        times.append(seconds[1] / turns)
    ratio, base = statistics.median(ratios), 1000 * statistics.median(times)
    print(f"{label:58}{ratio:6.2f}x of {base:.2f} ms")


def corpus(pattern: str) -> dict[str, list[dict[str, Any]]]:
    return {file.stem: json.loads(file.read_bytes()) for file in sorted(CORPUS.glob(pattern))}


def published_schemas() -> None:
    everything = [tool for tools in corpus("*.json").values() for tool in tools]
    for name, tools in (corpus("api-*") | corpus("schema-*") | {"all files": everything}).items():
        compare(f"plan on {name}", planning(tools), functools.partial(copy.deepcopy, tools))

    def ratio(tool: dict[str, Any]) -> float:
        sides = planning([tool]), functools.partial(copy.deepcopy, tool)
        planned, copied = (min(cpu(side, 3) for _ in range(3)) for side in sides)
        return planned / copied

    worst = max(everything, key=ratio)
    compare(f"the worst, {worst['name']}", planning([worst]), lambda: copy.deepcopy(worst))


def responding(name: str) -> None:
    """One call to each tool, with a sample value for every property, where that is valid."""
    tools = corpus(f"{name}.json")[name]
    toolbox = Toolbox(tools, **POLICY)
    toolbox.fallback(lambda tool, args: "ok")
    pairs = []
    for tool in tools:
        validator = jsonschema.Draft202012Validator(tool["parametersJsonSchema"])
        args = sample(Graph(tool["parametersJsonSchema"]).root)
        if validator.is_valid(args):
            pairs.append((types.FunctionCall(name=tool["name"], args=args), validator))
            assert "output" in toolbox.respond(pairs[-1][:1])[0].function_response.response

    def plain() -> None:
        for call, validator in pairs:
            validator.validate(call.args)
            types.Part.from_function_response(name=call.name, response={"output": "ok"})

    label = f"respond on {len(pairs)} tools of {name}"
    compare(label, lambda: [toolbox.respond([call]) for call, _ in pairs], plain)


def loading_yaml() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tools.yaml")
        file.write_text(yaml.safe_dump(corpus("mcp-github.json")["mcp-github"], sort_keys=False))
        compare(
            "toolbox.load of GitHub's tools as YAML",
            lambda: Toolbox(**POLICY).load(file),
            lambda: yaml.load(file.read_bytes(), yaml.CSafeLoader),
        )


def answering(schema: dict[str, Any], args: dict[str, Any]) -> Work:
    toolbox = Toolbox({"name": "t", "parametersJsonSchema": {"type": "object", **schema}})
    toolbox.fallback(lambda tool, args: "ok")
    call = types.FunctionCall(name="t", args=args)
    return lambda: toolbox.respond([call])


def planning_keys(count: int, **keywords: Any) -> Work:
    (tool,) = wide(count)
    tool["parametersJsonSchema"] |= keywords

    def work() -> None:
        with contextlib.suppress(SchemaError):
            plan(tool, **POLICY)

    return work


def nested_unevaluated(levels: int) -> Work:
    schema: dict[str, Any] = {"properties": {"a": STRING}}
    for _ in range(levels):
        schema = {"allOf": [schema], "unevaluatedProperties": False}
    return answering(schema, {"a": "x"})


def hard_cases() -> None:
    def names(count: int, start: str) -> list[str]:
        return [f"{start}{n}" for n in range(count)]

    cases: list[tuple[str, int, Callable[[int], Work]]] = [
        (
            "unique objects",
            150,
            lambda n: answering(
                {"properties": {"a": {"uniqueItems": True}}}, {"a": [{"b": k} for k in range(n)]}
            ),
        ),
        (
            "undeclared keys and properties",
            30,
            lambda n: answering(
                {"properties": dict.fromkeys(names(n, "name"), STRING)},
                dict.fromkeys(names(n, "other"), "x"),
            ),
        ),
        (
            "wrong items and enum members",
            300,
            lambda n: answering(
                {"properties": {"a": {"items": {"enum": names(n, "v")}}}}, {"a": names(n, "w")}
            ),
        ),
        ("levels of unevaluatedProperties", 6, nested_unevaluated),
        (
            "renames and propertyNames members",
            250,
            lambda n: planning_keys(
                n, propertyNames={"enum": names(n, "field-") + [f"field_{k}_" for k in range(n)]}
            ),
        ),
    ]
    for label, size, make in cases:
        compare(f"ten times {size:,} {label}, time", make(10 * size), make(size), scale=10)
    patterns = planning_keys(600, patternProperties=dict.fromkeys(names(600, "^x"), STRING))
    print(f"{'refusing 600 renamed keys beside 600 patterns':58}{1000 * cpu(patterns, 3):6.0f} ms")


def peak(work: Work) -> int:
    gc.collect()
    tracemalloc.start()
    work()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def scaling(label: str, make: Callable[[int], Work], size: int) -> None:
    large, small = make(10 * size), make(size)
    compare(f"ten times {size:,} {label}, time", large, small, scale=10)
    print(f"{f'ten times {size:,} {label}, memory':58}{peak(large) / peak(small):6.2f}x")


def awkward_schemas() -> None:
    def link(number: int) -> dict[str, Any]:
        return {"properties": {key: {"$ref": f"#/$defs/d{number + 1}"} for key in "ab"}}

    chain = {f"d{n}": link(n) for n in range(25)} | {"d25": {"properties": {"in": STRING}}}
    deep: dict[str, Any] = {}
    for _ in range(2000):
        deep = {"properties": {"a": deep}}

    def refuse() -> None:
        try:
            plan({"name": "deep", "parametersJsonSchema": deep})
        except SchemaError:
            return
        raise AssertionError("depth 2,000 was not refused")

    shared = planning([{"name": "chain", "parametersJsonSchema": link(-1) | {"$defs": chain}}])
    label = "plan on 25 definitions that each refer twice to the next"
    print(f"{label:58}{1000 * cpu(shared, 20):6.2f} ms")
    print(f"{'refusing depth 2,000':58}{1000 * cpu(refuse, 20):6.2f} ms")


def command_line() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "tools.json")
        small.write_text(json.dumps(declarations(3)))
        for label, target in (("one small file", small), ("the corpus", CORPUS)):
            if target.exists():
                times = []
                for _ in range(5):
                    start = time.perf_counter()
                    command = [sys.executable, "-m", "safetools", "lint", str(target)]
                    assert subprocess.run(command, capture_output=True).returncode == 1
                    times.append(time.perf_counter() - start)
                print(
                    f"{f'safetools lint, {label}, wall clock':58}{statistics.median(times):6.2f} s"
                )


def growth() -> None:
    sender = client(GuardedClient, answer({"text": "Hello."}), **POLICY)
    tracemalloc.start()
    for number in range(2000):
        tools = [declaration(f"tool{number}_{n}", ["from", "to"]) for n in range(100)]
        options: Any = {
            "http_options": {"extra_body": {"tools": [{"functionDeclarations": tools}]}}
        }
        sender.models.generate_content(model="m", contents="Go.", config=options)
        if (number + 1) % 500 == 0:
            gc.collect()
            held = tracemalloc.get_traced_memory()[0] / 1e6
            print(f"{f'held after {100 * (number + 1):,} distinct declarations':58}{held:6.1f} MB")
    tracemalloc.stop()


def main() -> None:
    logging.getLogger("safetools").setLevel(logging.ERROR)
    source = "the corpus" if CORPUS.is_dir() else "generated tools"
    print(f"Python {platform.python_version()}, google-genai {genai.__version__}, {source}")
    sizes: list[tuple[str, dict[str, Any]]] = [
        ("a request with no tools", {}),
        ("a repeated request with 10 tools", {"tools": 10}),
        ("a repeated request with 100 tools", {"tools": 100}),
        ("the same with typed Schemas", {"tools": 100, "typed": True}),
        ("a request with 200 turns of renamed history", {"tools": 1, "turns": 200}),
    ]
    for label, size in sizes:
        compare(label, request(GuardedClient, **size), request(genai.Client, **size))
    installed()
    compare(
        "a stream of 1,000 text chunks, with 10 tools", stream(GuardedClient), stream(genai.Client)
    )
    tools = declarations(118)
    compare("plan, beside copy.deepcopy", planning(tools), lambda: copy.deepcopy(tools))
    compare(
        'the same with case="camel"', planning(tools, case="camel"), lambda: copy.deepcopy(tools)
    )
    scaling("tools", lambda size: request(GuardedClient, tools=size), 50)
    scaling("renamed properties", lambda size: planning(wide(size)), 5000)
    scaling(
        "properties in deepcopy", lambda size: functools.partial(copy.deepcopy, wide(size)), 5000
    )
    scaling("turns", lambda size: request(GuardedClient, tools=1, turns=size), 50)
    if CORPUS.is_dir():
        published_schemas()
        responding("mcp-github")
        responding("api-kubernetes")
        loading_yaml()
    hard_cases()
    awkward_schemas()
    command_line()
    if "--memory" in sys.argv:
        growth()


if __name__ == "__main__":
    main()
