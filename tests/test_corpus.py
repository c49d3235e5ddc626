"""Published schemas, and the JSON Schema test suite."""

import hashlib
import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from safetools import RESERVED, SchemaError, Toolbox, ToolFileError, lint, plan
from safetools._schema.graph import Graph
from safetools._schema.patterns import Matcher
from safetools._schema.validation import Validator
from safetools.testing._model import sample

from support import LOG, ask, declared_names, rules, tool


def read(shared, pattern):
    files = sorted((shared / "corpus").glob(pattern))
    return [(file.stem, entry) for file in files for entry in json.loads(file.read_bytes())]


@pytest.mark.parametrize("case", [None, "snake", "camel"])
def test_every_published_declaration_makes_the_round_trip(shared, case):
    declarations, refused = read(shared, "tools/*.json"), {}
    for _, declaration in declarations:
        try:
            planned = plan(declaration, auto_rename=True, case=case)
        except SchemaError as error:
            refused[declaration["name"]] = set(rules(error))
            continue
        for name in declared_names(planned.schema):
            assert name not in RESERVED
            assert re.fullmatch(r"[A-Za-z_]\w{0,63}", name, re.ASCII)
        assert re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", planned.name, re.ASCII)
        args = sample(Graph(declaration["parametersJsonSchema"]).root)
        wire_args = sample(Graph(planned.schema).root)
        assert planned.to_wire(args) == wire_args
        assert planned.from_wire(wire_args) == args
    assert len(declarations) == 1936
    # It has a pattern that lists `requestBodies` and others by name.
    assert refused == ({"openapi-3.1": {"unsafe-rename"}} if case == "snake" else {})


@pytest.mark.parametrize(
    ("case", "digest"),
    [(None, "de6c2a82e68c193a"), ("snake", "b531c9e29d6b3c3d"), ("camel", "711e1c38c207de5f")],
)
def test_every_wire_form_is_that_of_format_version_1(shared, case, digest):
    """The digests are of what release 0.1.0 gives."""

    def wire_form(declaration):
        try:
            planned = plan(declaration, auto_rename=True, case=case)
        except SchemaError:
            return None
        return [planned.name, planned.schema]

    files = sorted(map(str, (shared / "corpus/tools").glob("*.json")))
    forms = [wire_form(each) for file in files for each in json.loads(Path(file).read_bytes())]
    assert hashlib.sha256(json.dumps(forms).encode()).hexdigest()[:16] == digest


@pytest.mark.parametrize("pattern", ["{}_r", "r{1}"])
def test_the_suites_verdicts_survive_renaming_every_property(shared, pattern):
    groups = [
        g for _, g in read(shared, "json-schema-suite/*/*.json") if any(declared_names(g["schema"]))
    ]
    refused = []
    for group in groups:
        schema = group["schema"]
        names = sorted(set(declared_names(schema)))
        rename = {n: pattern.format(re.sub(r"\W", "_", n) + str(i), i) for i, n in enumerate(names)}
        try:
            planned = plan(tool(schema), rename=rename)
        except SchemaError:
            refused.append(group["description"])
            continue
        assert set(declared_names(planned.schema)) == set(rename.values())
        for case in group["tests"]:
            wire = planned.to_wire(case["data"])
            verdict = Draft202012Validator(planned.schema).is_valid(wire)
            assert verdict == Draft202012Validator(schema).is_valid(case["data"]) == case["valid"]
            assert planned.from_wire(wire) == case["data"]
    print(f"{len(refused)} of {len(groups)} refused: {refused}")
    assert len(refused) <= 0.12 * len(groups)


def test_the_toolboxs_validator_agrees_with_the_suite(shared):
    wrong = set()
    for file, group in read(shared, "json-schema-suite/*/*.json"):
        graph = Graph(group["schema"])
        for case in group["tests"] if not graph.hides_names else ():
            if bool(Validator(graph).violations(case["data"], Matcher())) == case["valid"]:
                wrong.add(file)
    assert wrong <= {"dynamicRef"}  # it takes the outermost anchor, whatever the way there


def test_the_published_tools_have_no_error_but_their_names(shared):
    for _, declaration in read(shared, "tools/*.json"):
        assert [f for f in lint(declaration, auto_rename=True) if f.severity == "error"] == []


def test_every_published_mcp_server_goes_through_the_toolbox(shared, gemini):
    count = 0
    for file in (shared / "corpus/tools").glob("mcp-livebench-*.json"):
        client = gemini.guarded(auto_rename=True)
        client.toolbox.load(file)
        settings = {"tools": client.toolbox.tools}
        calls = client.models.generate_content(
            model="m", contents="go", config=settings
        ).function_calls
        for call, declaration in zip(calls, json.loads(file.read_bytes()), strict=True):
            assert call.name == declaration["name"]
            assert call.args == sample(Graph(declaration["parametersJsonSchema"]).root)
            count += 1
    assert count == 508


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("gemini-tools-weather.json", 1),
        ("mcp-tools-array-helm.json", 3),
        ("mcp-tools-list-memory.json", 9),
        ("openai-tools-goex.json", 10),
        ("bfcl-ticket_api.json", "give it the extension .jsonl"),
        ("mcp-single-tool-list_issues.snap", "give it the extension of its format"),
        ("openai-tool-gsm8k.yaml", 'under "tool_schema" looks like one'),
    ],
)
def test_published_files_load_or_say_what_to_change(shared, name, outcome):
    toolbox = Toolbox(auto_rename=True)
    if isinstance(outcome, str):
        with pytest.raises((SchemaError, ToolFileError), match=outcome):
            toolbox.load(shared / "corpus/raw" / name)
    else:
        toolbox.load(shared / "corpus/raw" / name)
        assert len(toolbox.tools[0].function_declarations) == outcome


def test_each_reported_fault_gives_its_findings(shared):
    reports = json.loads((shared / "cases/reports.json").read_bytes())
    for report in reports:
        declarations = report["declarations"]
        if repeat := report.get("repeat"):
            names = (repeat["name_template"].format(i=i) for i in range(repeat["count"]))
            declarations = [declarations[0] | {"name": name} for name in names]
        findings = lint(declarations, ignore={"reserved-word"})
        for severity in ("error", "warning"):
            found = {finding.rule for finding in findings if finding.severity == severity}
            expected = set(report["expect"][f"{severity}s"])
            # The guard cures these by a move, so they are no errors.
            cured = {"array-without-items", "misplaced-keyword", "empty-enum-value"}
            cured &= set(report["expect"]["errors"])
            expected = expected - cured if severity == "error" else expected | cured
            if "ref-siblings" in expected:  # reported on Vertex; the Developer API has no `ref`
                expected.add("needs-json-schema")
            assert found == expected, report["id"]
    assert len(reports) == 30


def test_each_reported_response_is_noticed_or_passed_on(shared, gemini, logs):
    reports = json.loads((shared / "cases/reports.json").read_bytes())
    suspects = {}
    for report in (each for each in reports if "model_response" in each):
        client = gemini.guarded(tools=report["declarations"], auto_rename=True, **LOG)
        gemini.script(report["model_response"], report["model_response"])
        logs.clear()
        response = ask(client, tools=client.toolbox.tools)
        assert not {"in", "from"}.intersection(gemini.property_names())
        assert response.candidates == ask(gemini.client()).candidates
        suspects[report["id"]] = [event["suspects"] for event in logs if "suspects" in event]
    assert suspects == {
        "kw-poisons-turn": [[]],
        "title-inline": [["stock_pantry: jars[] [title-annotation]"]],
        "malformed-empty-content": [[]],
        "malformed-large-argument": [[]],
        "unexpected-tool-call": [[]],
    }
