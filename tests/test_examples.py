import pytest

from support import ROOT, python

OUTPUTS = {
    "quickstart.py": [
        "MALFORMED_FUNCTION_CALL, 0 calls",
        "SchemaNameError",
        '"in_"]',
        '"in": "example"',
    ],
    "service/demo.py": [
        "GET /messages?from=cy (Bearer ann-token)",
        "DELETE /messages/7 (Bearer ann-token)",
        "Bo, who may only read: delete it.\n  {'error': 'There is no tool named",
        "Kept the old tools",
        "calendar.yaml:7:11",
        'POST /events {"for": 30}(Bearer ann-token)',
        "-> Done.",
    ],
    "mail_api.py": [
        "'from_' is a required",
        "POST /emails {'from': 'ann@example.com'",
        "on its way",
    ],
    "interactions.py": [
        *['gets {"from": "ann", "to": "bo"}', 'gets {"note": "Bo", "in": "1h"}', "Sent, and"] * 4,
        "SchemaNameError",
        "set_reminder: in is a Python keyword",
    ],
    "mcp_client.py": ["'from_'", "{'output': {'from': 'example'}}"],
    "incident.py": [
        "Collapsed: malformed, after 3 attempts",
        "Calls: {}",
        "tool: search",
        'rename={"filter": "filter_"}',
        "'send': ['from', 'to'], 'search': ['query', 'filter']",
    ],
    "any_tool.py": ["genai.Client fails", "GuardedClient calls it: Sent from ann to bo."],
    "lost_calls.py": [
        "simulated",
        "genai.Client   lost 33 of 200",
        "GuardedClient  lost  0 of 200",
    ],
    "refused_histories.py": [
        "simulated",
        *["A chat that is trimmed", "genai.Client   400", "GuardedClient  Yes."],
        *["A chat whose tool has run", "genai.Client   400", "GuardedClient  Yes."],
    ],
    "bisect_tools.py": ["finds: []", "tool: make_labels", 'rename={"print": "print_"}'],
}


def prints_in_order(arguments, expected):
    done = python(ROOT / "examples" / arguments[0], *arguments[1:])
    assert done.returncode == 0, done.stderr
    rest = done.stdout
    for text in expected:
        assert text in rest
        rest = rest.partition(text)[2]


@pytest.mark.parametrize(
    "example",
    [
        pytest.param(each, marks=[] if each == "quickstart.py" else pytest.mark.slow)
        for each in OUTPUTS
    ],
)
def test_an_example_does_what_it_says(example):
    prints_in_order([example], OUTPUTS[example])


def test_the_quickstart_on_a_published_file(shared):
    file = shared / "corpus/raw/mcp-tools-list-memory.json"
    prints_in_order(
        ["quickstart.py", file], ["relations[].from is", '"from_"', '[{"from": "example"']
    )


def test_the_quickstart_on_a_bad_file():
    done = python(ROOT / "examples/quickstart.py", "missing.json")
    assert (done.returncode, done.stderr.partition(":")[0]) == (1, "ToolFileError")


@pytest.mark.slow
def test_the_rollout_compares_two_deploys_and_bisects_an_incident_as_the_manual_shows():
    done, page = (
        python(ROOT / "examples/rollout/demo.py"),
        (ROOT / "docs/rollout.md").read_text("utf-8"),
    )
    steps = [step.partition("\n") for step in done.stdout.split("$ ")[1:]]
    assert len(steps) == 4 and all(command in page for command, _, _ in steps), done.stderr
    (_, _, report), (_, _, diagnosis) = steps[2:]
    assert report.split()[:12] == page[page.index("MODEL  ") :].split()[:12]
    assert "from v1 to v2: fewer" in report and "torn" not in report
    assert 'rename={"filter": "filter_"}' in diagnosis
    assert "import safetools" not in (ROOT / "examples/rollout/service.py").read_text()


def test_the_manual_shows_the_way_from_an_openapi_document_to_its_service():
    pytest.importorskip("fastmcp")
    prints_in_order(["openapi_service.py"], ["GET /messages?from=example", "['from_']", "Done."])
    source = (ROOT / "examples/openapi_service.py").read_text("utf-8")
    own_lines = (ROOT / "docs/sources.md").read_text("utf-8").split("```")[1].removeprefix("python")
    assert "add_mcp" in own_lines and own_lines in source
