"""What a reader sees: the real fault first, valid SARIF, and a user's text as text."""

import json
import os
import re
from pathlib import Path

import jsonschema
import pytest

from safetools import SafetoolsError, SchemaNameError, Toolbox, assert_clean, plan
from safetools.testing import Call, Collapse

from support import ask, call, obj, run, tool

pytestmark = pytest.mark.usefixtures("project")

API = [
    *(tool(obj("id", "type") if n % 2 else obj("id"), f"get{n}") for n in range(100)),
    tool(obj("a-b"), "odd"),
    tool(obj("from"), "send"),
]


def test_an_error_has_the_keyword_first_and_folds_the_precautions():
    with pytest.raises(SchemaNameError) as caught:
        assert_clean(API)
    headline, keyword, _, other, _, folded, hint = str(caught.value).splitlines()
    assert headline.startswith("152 unsafe names")
    assert ("[keyword]" in keyword, "[invalid-property-name]" in other) == (True, True)
    assert "150 properties of 100 tools" in folded and "id (100), type (50)" in folded
    assert 'allow={"id", "type"}' in hint
    assert len(caught.value.findings) == 152


def test_the_command_does_the_same_and_the_machine_formats_keep_every_finding():
    Path("api.json").write_text(json.dumps(API))
    lines = run("lint", "api.json").stdout.splitlines()
    assert len(lines) == 7 and "error[keyword]" in lines[0] and "150 properties" in lines[4]
    assert lines[-1].endswith("Hard keywords: from (1). Precautions: id (100), type (50).")
    assert len(json.loads(run("lint", "api.json", "--format", "json").stdout)) == 152
    assert len(run("lint", "api.json", "--format", "github").stdout.splitlines()) == 152
    assert len(sarif("api.json")["runs"][0]["results"]) == 152


def sarif(*arguments):
    return json.loads(run("lint", *arguments, "--format", "sarif").stdout)


@pytest.fixture
def logs_of_every_kind():
    Path("pyproject.toml").write_text('[tool.safetools]\n\nrename = { unused = "a" }')
    Path("t.toml").write_text('name = "t"\ninputSchema = {type = "object", properties = {in = {}}}')
    Path("notes.txt").write_text('{"functionDeclarations": []}')
    found = [
        sarif(".", "--per-file"),
        sarif("good.json", "--rename", "a=b"),
        sarif("gone.json", "good.json"),
    ]
    assert all(log["runs"][0]["results"] for log in found)
    return found


def test_sarif_has_what_github_requires(logs_of_every_kind):
    for log in logs_of_every_kind:
        (only,) = log["runs"]
        rules = {rule["id"]: rule for rule in only["tool"]["driver"]["rules"]}
        for rule in rules.values():
            for field in ("shortDescription", "fullDescription", "help"):
                assert 0 < len(rule[field]["text"]) <= 1024
        for result in only["results"]:
            (location,) = result["locations"]
            region = location["physicalLocation"]["region"]
            assert region.keys() == {"startLine", "startColumn", "endLine", "endColumn"}
            assert result["ruleId"] in rules
            assert list(result["partialFingerprints"]) == ["safetoolsFinding/v1"]
        texts = re.findall(r'"text": (".*")', json.dumps(log, indent=1))
        assert not any(re.search("[{}]", re.sub("{{|}}", "", text)) for text in texts)
    places = [
        (result["ruleId"], place["artifactLocation"]["uri"], place["region"]["startLine"])
        for result in logs_of_every_kind[0]["runs"][0]["results"]
        for place in [result["locations"][0]["physicalLocation"]]
    ]
    assert places == [
        ("keyword", "bad.yaml", 5),
        ("unchecked-file", "notes.txt", 1),
        ("keyword", "t.toml", 1),
        ("unused-rename", "pyproject.toml", 3),
    ]


@pytest.mark.skipif("SARIF_SCHEMA" not in os.environ, reason="SARIF_SCHEMA is not set")
def test_sarif_fits_the_official_schema(logs_of_every_kind):
    schema = json.loads(Path(os.environ["SARIF_SCHEMA"]).read_bytes())
    for log in logs_of_every_kind:
        jsonschema.validate(log, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(logs_of_every_kind[0] | {"version": "1"}, schema)


HOSTILE = [
    "::error::a",
    " ::error::a",
    "a\n::error::b",
    "a##[error]b",
    "\x1b[2J",
    "\x9b2J",
    "\ud800",
]


def assert_is_text(output):
    output.encode()
    assert not re.search(r"^\s*::|##\[|[\x1b\x9b]", output, re.MULTILINE), output


@pytest.mark.parametrize("name", HOSTILE, ids=ascii)
def test_a_name_stays_text_in_every_output_of_the_command(name):
    schema = obj({name: {"type": name, "$ref": name}}, "id", "type", required=[f"{name}x"])
    file = f"{name}.json" if name.isascii() else "t.json"
    Path(file).write_text(json.dumps([tool(schema, name), tool(name=name), {name: 1}]))
    Path("names.json").write_text(json.dumps(tool(obj(name), name)))
    Path("twice.json").write_text(f"{{{json.dumps(name)}: 1, {json.dumps(name)}: 2}}")
    Path("policy.toml").write_text(f"[tool.safetools]\nignore = [{json.dumps(name)}]")
    commands = [
        *(("lint", "--format", each, "--", file) for each in ("text", "json", "sarif")),
        *(("plan", "names.json", "--auto-rename", "--format", each) for each in ("text", "json")),
        ("plan", "--", file),
        ("lint", "twice.json"),
        ("lint", "good.json", "--config", "policy.toml"),
        ("lint", "good.json", "--rename", f"{name}=a"),
        ("lint", f"{name}gone.json"),
        ("rules", name),
        ("bisect", "--model", "m", "--prompt", "p", "--dry-run", "--", file),
    ]
    for command in commands:
        result = run(*command)
        assert result.output
        assert_is_text(result.output)
    assert json.loads(run("lint", "names.json", "--format", "json").stdout)[0]["name"] == name
    for line in run("lint", "--format", "github", "--", file).stdout.splitlines():
        assert_is_text(re.fullmatch(r"::(?:error|warning) title=safetools \(([^:]*::.*)", line)[1])


def test_a_githubs_annotation_escapes_its_own_signs():
    Path("a,b.json").write_text(json.dumps(tool(obj("c%0A"))))
    output = run("lint", "a,b.json", "--format", "github").stdout
    assert "file=a%2Cb.json" in output and "c%250A" in output


@pytest.mark.parametrize("name", HOSTILE, ids=ascii)
def test_a_name_stays_text_in_every_error_and_log_field(gemini, logs, name):
    declaration = tool(obj(name, required=[name]), name)
    planned, toolbox = plan(declaration, auto_rename=True), Toolbox(declaration, auto_rename=True)
    (alias,) = planned.schema["properties"]
    client = gemini.guarded(auto_rename=True, retry_malformed=0, on_malformed="raise")
    gemini.script(Collapse("leaked"), Call(planned.name, {name: "a", alias: "b"}))
    for fail in (
        lambda: assert_clean(declaration),
        lambda: planned.from_wire({name: 1, alias: 2}),
        lambda: planned.to_wire({alias: 2}),
        lambda: toolbox.select("nothing like it"),
        lambda: toolbox.select(f"{name}x"),
        lambda: toolbox.respond([call(name)]),
        lambda: toolbox.load(f"{name}.json"),
        lambda: ask(client, declaration),
        lambda: ask(client, declaration),
    ):
        with pytest.raises(SafetoolsError) as caught:
            fail()
        assert_is_text(str(caught.value))
    toolbox.fallback(lambda tool, args: 1 / 0)
    toolbox.respond([call(name), call(f"{name}x"), call(name, {name: "a"})], on_error=str)
    assert len({event["event"] for event in logs}) == 6
    pending = list(logs)
    for field in pending:
        if isinstance(field, dict | list):
            pending += [*field, *field.values()] if isinstance(field, dict) else field
        else:
            assert_is_text(str(field))
