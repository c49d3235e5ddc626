"""Files of whole requests, and files that are passed over."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest

from safetools import Toolbox, ToolFileError
from safetools._check import requests

from support import ROOT, events, obj, run, tool

pytestmark = pytest.mark.usefixtures("project")

SEND = tool(obj("from"), "send")
FUNCTION = {"type": "function", "name": "send", "parameters": obj("from")}


def request(*declarations):
    return {"contents": [], "tools": [{"functionDeclarations": list(declarations)}]}


def write(name, *values):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(value) + "\n" for value in values))
    return name


def findings(*arguments):
    return json.loads(run("lint", *arguments, "--format", "json").stdout)


REQUESTS = {
    "batch.jsonl": [
        {"key": "a", "request": {"contents": []}},
        {"key": "b", "request": request(SEND)},
    ],
    "tuning.jsonl": [request(SEND), request(SEND)],
    "later.jsonl": [{"contents": []}, request(SEND)],
    "openai.jsonl": [{"body": {"tools": [{"type": "function", "function": FUNCTION}]}}],
    "live.json": [{"setup": {"model": "m", "tools": request(SEND)["tools"]}}],
    "agent.yaml": [{"agent": {"tools": [FUNCTION]}}],
    "referring.json": [
        {
            "agent": {
                "tools": [
                    tool({"$ref": "#/$defs/A", "type": "object", "$defs": {"A": obj("from")}})
                ]
            }
        }
    ],
    "functions.jsonl": [{"messages": [], "functions": [SEND]}] * 2,
    "models.jsonl": [{"model": "m", "tools": [FUNCTION]}] * 2,
    "list.json": [[request(SEND), request(SEND)]],
    "inline.json": [
        {"batch": {"inputConfig": {"requests": {"requests": [{"request": request(SEND)}]}}}}
    ],
}


@pytest.mark.parametrize("name", REQUESTS)
def test_a_file_of_requests_is_linted_and_no_rename_can_mend_it(name):
    file = write(f"tools/{name}", *REQUESTS[name])
    write("tools/clean.json", tool())
    for target in ([file], ["tools"], ["tools", "--one-set"]):
        (plain,), (renamed,) = findings(*target), findings(*target, "--auto-rename")
        assert (plain["rule"], renamed["rule"]) == ("keyword", "unsafe-rename")
        assert "auto_rename" not in plain["hint"]
        for finding in (plain, renamed):
            line = Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]
            assert line[finding["column"] - 1 :].startswith('"from"')
    assert run("lint", file, "--allow", "from").exit_code == 0
    (toolbox := Toolbox()).load("tools")
    assert toolbox.names == ("t",)
    with pytest.raises(ToolFileError, match="whole requests"):
        toolbox.load(file)


def test_an_equal_finding_is_given_once_with_its_first_line_and_a_count():
    other, twice = tool(obj("in"), "other"), request(tool(), tool())
    lines = [request(tool()), *[request(SEND)] * 3, request(other, SEND), twice, twice]
    result = run("lint", write("b.jsonl", *lines))
    assert re.findall(
        r"(?m)^b.jsonl:(\d):.*?\[(.*?)\].*?(?:in (\d) requests\))?$", result.stdout
    ) == [
        ("2", "keyword", "4"),
        ("5", "keyword", ""),
        ("6", "duplicate-tool", "2"),
    ]
    assert "Checked 7 requests: 3 errors" in result.stdout


@pytest.mark.parametrize(
    "lines",
    [
        [request(SEND)],
        [request(SEND), request(tool())],
        [request(SEND), {"contents": [], "tools": []}],
    ],
)
def test_requests_that_make_one_set_are_still_a_file_of_tools(lines):
    file = write("tools/t.jsonl", *lines)
    assert run("lint", file, "--auto-rename").exit_code == 0
    (toolbox := Toolbox(auto_rename=True)).load("tools")
    assert len(toolbox.names) == sum(bool(line["tools"]) for line in lines)


def test_a_broken_line_is_named_and_the_findings_before_it_are_kept():
    with Path(write("b.jsonl", *[{"request": request(SEND)}] * 2)).open("a") as file:
        file.write('{"request": ')
    assert {(f["rule"], f["line"]) for f in findings("b.jsonl")} == {
        ("keyword", 1),
        ("malformed-schema", 3),
    }
    assert run("lint", "b.jsonl").exit_code == 2


@pytest.mark.slow
def test_a_batch_is_read_in_flat_memory_and_may_be_over_the_limit_on_a_file(monkeypatch):
    monkeypatch.setattr(requests, "MOST_FINDINGS", 5)

    def lines(count):
        tools = (tool(obj("from"), f"t{n}") for n in range(count))
        return ({"request": request(each) | {"contents": "x" * 100_000}} for each in tools)

    write("b.jsonl", *lines(600))
    tracemalloc.start()
    found = findings("b.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("b.jsonl").stat().st_size / 20
    assert len(found) == 5 and "only 5 findings" in found[0]["message"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", {"model": {"settings": {"tools": request(SEND)["tools"]}}}),
        ("tools.json.bak", [{"name": "send", "inputSchema": obj("from")}]),
        ("cassette.json", [{"request": request(SEND), "response": {}}]),
        ("tools.txt", request(SEND)),
        ("tools.snap", {"tools": [FUNCTION]}),
    ],
)
def test_a_file_with_declarations_is_not_passed_over_in_silence(name, content, logs):
    write("tools/clean.json", tool())
    write(f"tools/{name}", content)
    write("tools/package.json", {"name": "app", "version": "1", "agent": {"tools": ["bash"]}})
    Path("tools/README.md").write_text('Write {"functionDeclarations": []}.')
    for flags in ([], ["--one-set"]):
        result = run("lint", "tools", *flags)
        assert result.stdout.startswith(f"tools/{name}: warning[unchecked-file]")
        assert result.stdout.endswith("0 errors, 1 warning. 3 files passed over.\n")
    assert findings("tools", "--ignore", "unchecked-file") == []
    Toolbox().load("tools")
    assert [event["file"] for event in events(logs, "finding")] == [f"tools/{name}"]


@pytest.mark.parametrize(
    "lines",
    [
        [{"tools": [tool()], "agent": {"tools": [SEND]}}],
        [{"agent": {"tools": [tool(obj("a"))], "sub_agents": [{"tools": [SEND]}]}}],
        [{"request": request(tool())}, {"contents": [], "config": request(SEND)}],
        [{"request": request(tool())}, {"request": json.dumps(request(SEND))}],
    ],
)
def test_nor_is_a_part_of_a_file(lines):
    assert [each["rule"] for each in findings(write("t.jsonl", *lines))] == ["unchecked-file"]
    assert "passed over" not in run("lint", "t.jsonl").stdout


def test_a_template_that_the_tools_use_is_not_left_over():
    base = "base: &b {name: a, parameters: {type: object, properties: {}}}"
    Path("t.yaml").write_text(base + "\ntools: [{<<: *b, name: c}]")
    assert findings("t.yaml") == []


def test_a_misspelt_tool_in_a_request_is_an_error():
    for tools in ([{"function_declaration": [tool()]}], [{"name": "t", "paramters": obj("from")}]):
        write("t.jsonl", {"request": {"contents": [], "tools": tools}})
        assert [each["rule"] for each in findings("t.jsonl")] == ["malformed-schema"]


def test_requests_that_anchors_repeat_are_not_expanded():
    levels = (f"l{n + 1}: &l{n + 1} {{requests: [{f'*l{n}, ' * 30}]}}\n" for n in range(7))
    Path("t.yaml").write_text(f"l0: &l0 {{a: 1}}\n{''.join(levels)}requests: [*l7]")
    assert run("lint", ".", "--per-file", "--auto-rename").exit_code == 0


def test_the_pre_commit_hook_passes_over_other_files_as_a_folder_does():
    hook = (ROOT / ".pre-commit-hooks.yaml").read_text()
    command = re.search("entry: safetools (.*)", hook)[1].split()
    Path("tsconfig.json").write_text('{"compilerOptions": {"strict": true,}} // comment')
    Path("commented.json").write_text(json.dumps(SEND) + "// comment")
    statuses = {"tsconfig.json": 0, "bad.yaml": 1, "commented.json": 2, "gone.json": 2}
    assert {name: run(*command, name).exit_code for name in statuses} == statuses
    assert run("lint", "tsconfig.json").exit_code == 2
    pattern = re.search("files: '(.*)'", hook)[1]
    assert all(re.search(pattern, f"tools.{each}") for each in ("json", "jsonc", "json5", "jsonl"))


def test_no_guard_moves_a_schema_in_a_file_of_requests_so_its_faults_stay_errors():
    tools = [{"functionDeclarations": [{"name": "t", "parameters": obj({"a": {"type": "array"}})}]}]
    Path("batch.jsonl").write_text(
        json.dumps({"key": "1", "request": {"contents": [], "tools": tools}})
    )
    assert "error[array-without-items]" in run("lint", "batch.jsonl").stdout
