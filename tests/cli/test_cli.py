import json
import re
from pathlib import Path

import pytest

from support import ROOT, YAML, obj, python, run, tool

pytestmark = pytest.mark.usefixtures("project")


def test_text_has_place_rule_message_help_and_summary():
    result = run("lint", "bad.yaml", "good.json")
    finding, hint, summary = result.stdout.splitlines()
    assert finding.startswith("bad.yaml:5:7: error[keyword] send: from is a Python keyword")
    assert hint.startswith("  help: ")
    assert (summary, result.exit_code) == ("Checked 2 tools: 1 error, 0 warnings.", 1)


def test_colour_only_on_a_terminal():
    assert "\x1b" not in run("lint", "bad.yaml").stdout
    assert "\x1b" in run("lint", "bad.yaml", color=True).stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("good.json", 0),
        ("bad.yaml --auto-rename", 0),
        ("bad.yaml --rename from=from_", 0),
        ("bad.yaml --allow id,from", 0),
        ("bad.yaml --ignore keyword", 0),
        ("bad.yaml good.json --rename from=from_ --strict", 0),
        ("good.json --rename from=from_", 0),
        ("good.json --rename from=from_ --strict", 1),
        ("good.json --rename-tool send=a/b", 1),
        ("missing.json", 2),
        ("good.json --ignore kyword", 2),
        ("good.json --rename from", 2),
        ("good.json --rename a=b,c=d", 2),
        ("good.json --config bad.yaml", 2),
        ("no.such.module:TOOLS", 2),
        ("json:nothing", 2),
        ("x" * 5000, 2),
    ],
    ids=lambda value: str(value)[:50],
)
def test_exit_status(arguments, status):
    assert run("lint", *arguments.split()).exit_code == status


def test_one_bad_file_does_not_hide_the_others():
    Path("a.json").write_text("{")
    for targets in (["a.json", "bad.yaml"], ["."], [".", "--one-set"]):
        result = run("lint", *targets, "--format", "json")
        assert [(f["file"], f["rule"]) for f in json.loads(result.stdout)] == [
            ("a.json", "malformed-schema"),
            ("bad.yaml", "keyword"),
        ]
        assert result.exit_code == 2


def test_a_folder_passes_over_other_files_but_must_hold_tools():
    Path("web").mkdir()
    Path("web/package.json").write_text('{"name": "web", "version": "1.0.0"}')
    assert run("lint", ".", "--auto-rename", "--per-file").exit_code == 0
    assert "duplicate-tool" in run("lint", ".", "--auto-rename").stdout
    assert run("lint", "web").exit_code == 2


@pytest.mark.parametrize(
    "text",
    [YAML, json.dumps(tool(obj("from"))), f'{{"name": "a"}}\n{json.dumps(tool(obj("from")))}'],
)
def test_standard_input(text):
    assert re.match(r"<stdin>:\d+:\d+: error\[keyword\]", run("lint", "-", input=text).stdout)


def test_tools_defined_in_python():
    Path("my_tools.py").write_text(f"print('loading')\nTOOLS = [{tool(obj('in'))!r}]")
    (finding,) = json.loads(run("lint", "my_tools:TOOLS", "--format", "json").stdout)
    assert (finding["rule"], finding["file"]) == ("keyword", "my_tools:TOOLS")


def test_the_policy_is_the_nearest_and_flags_override_it():
    Path("pyproject.toml").write_text("[tool.safetools]\nauto_rename = true")
    Path("service/tools").mkdir(parents=True)
    Path("service/tools/t.yaml").write_text(YAML)
    assert run("lint", "service/tools/t.yaml").exit_code == 0
    assert run("lint", "bad.yaml", "--no-auto-rename").exit_code == 1
    Path("service/pyproject.toml").write_text("[tool.safetools]")
    assert run("lint", "service/tools/t.yaml").exit_code == 1
    assert run("lint", "service/tools/t.yaml", "--config", "pyproject.toml").exit_code == 0


def test_json_has_the_fields_of_a_finding():
    (finding,) = json.loads(run("lint", "bad.yaml", "--format", "json").stdout)
    assert " ".join(finding) == "rule severity tool name path pointer message hint file line column"
    assert run("lint", "good.json", "--format", "json").stdout == "[]\n"


def test_github_annotations():
    output = run("lint", "bad.yaml", "--format", "github").stdout
    assert output.startswith(
        "::error title=safetools (keyword),file=bad.yaml,line=5,col=7::send: from is"
    )


def test_plan_shows_what_gemini_will_see():
    rows = run("plan", "bad.yaml", "--auto-rename").stdout.splitlines()
    assert rows[1].split() == ["send", "from", "from_"]
    wire = json.loads(run("plan", "bad.yaml", "--auto-rename", "--format", "json").stdout)
    assert wire == [{"name": "send", "parameters": obj("from_")}]
    refused = run("plan", "bad.yaml", "--format", "json")
    assert (refused.exit_code, refused.stdout) == (1, "")


def test_rules_are_explained_with_their_evidence():
    assert "array-without-items" in run("rules").stdout
    assert "Source: https://github.com/" in run("rules", "keyword").stdout
    assert run("rules", "kyword").exit_code == 2


def test_the_manual_lists_each_rule_under_what_it_stops():
    errors, others, warnings = (ROOT / "docs/rules.md").read_text("utf-8").split("\n## ")[1:]
    explained = run("rules", "--all").stdout.split("### ")[1:]
    assert len(explained) == (errors + others + warnings).count("\n- `")
    for page in explained:
        name, summary, *_ = page.split("\n\n")
        section = others if "Stops a request: no" in page else errors
        assert f"- `{name}`: {summary}" in (warnings if "Severity: warning" in page else section)


def test_linting_a_file_does_not_import_the_sdk():
    done = python("-X", "importtime", "-m", "safetools", "lint", "bad.yaml", "--case", "snake")
    assert done.returncode == 1
    assert "safetools._check" in done.stderr
    assert not re.search(r"\| +(google|pydantic|structlog|jsonschema)", done.stderr)


def test_bisect_shows_progress_and_prints_the_fix(gemini):
    arguments = ("bisect", "bad.yaml", "--model", "m", "--prompt", "go")
    environment = {
        "GOOGLE_GEMINI_BASE_URL": gemini.url,
        "GOOGLE_API_KEY": "k",
        "GOOGLE_GENAI_USE_VERTEXAI": "0",
        "NO_PROXY": "*",
    }
    expected = int(
        re.search(r"up to (\d+)", run(*arguments, "--dry-run", env=environment).stdout)[1]
    )
    assert gemini.requests == []
    result = run(*arguments, env=environment)
    assert 'rename={"from": "from_"}' in result.stdout
    assert (
        result.stderr.count(": failed") + result.stderr.count(": passed")
        == len(gemini.requests)
        <= expected
    )


def test_plan_shows_a_move_and_its_back_end():
    Path("t.json").write_text(json.dumps({"name": "t", "parameters": obj({"a": {"title": "A"}})}))
    assert (
        "(the schema, on Vertex, for missing-type)  parameters_json" in run("plan", "t.json").stdout
    )
