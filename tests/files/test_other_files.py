"""Files that the lint is handed, and that are no files of tools."""

import json
from pathlib import Path

import pytest

from safetools import SchemaError, Toolbox

from support import YAML, obj, run, tool

pytestmark = pytest.mark.usefixtures("project")


def lint(text, *flags, name="tools.yaml"):
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text))
    return run("lint", name, *flags)


@pytest.mark.parametrize(
    "settings",
    [
        {"mcpServers": {"a": {"command": "touch", "args": ["made"]}}},
        {"mcpServers": {}},
        {"mcpServers": [{"name": "a", "command": "touch made"}]},
        {"servers": {"a": {"type": "http", "url": "http://a.invalid"}}, "inputs": []},
    ],
)
def test_a_clients_list_of_servers_is_not_passed_and_none_is_started(settings):
    done = lint(settings, name="mcp.json")
    assert done.exit_code == 2 and "--mcp" in done.stdout and not Path("made").exists()
    assert run("lint", "mcp.json", "--skip-other-files").exit_code == 0


def test_geminis_own_mcp_tool_still_loads():
    servers = [{"name": "a", "streamable_http_transport": {"url": "http://a.invalid"}}]
    assert lint({"mcpServers": servers}).exit_code == 0
    (toolbox := Toolbox()).load("tools.yaml")
    assert toolbox.tools[0].mcp_servers[0].name == "a"


@pytest.mark.parametrize(
    "text",
    [
        "Parameters:\n  A: {Type: String}\nResources:\n  B:\n    Properties: !Ref A",
        "{{- if .Values.on }}\napiVersion: v1\nmetadata:\n  name: {{ .Release.Name }}\n{{- end }}",
        '{{- include "common.job" . }}\n',
        "site_name: s\nmarkdown_extensions:\n- emoji:\n    index: !!python/name:material.twemoji",
        "- name: play\n  hosts: all\n  vars:\n    key: !vault abc\n",
        "image: {{ .Values.image }}\ntools:\n  - kubectl\n",
    ],
)
def test_the_hook_passes_over_yaml_of_other_products(text):
    assert lint(text, "--skip-other-files").stdout.endswith("no findings. 1 file passed over.\n")
    assert lint(text).exit_code == 2


@pytest.mark.parametrize(
    "text",
    [
        YAML + "    required: [from",
        YAML.replace("send", "{{ name }}") + "  handler: !python send\n",
        "version: 1\ntools:\n  # ours\n  - name: 'cut",
        "- name: 'cut",
        "- name: a\n  handler: b\n  description: 'cut",
        "name: a\ndescription: b: c\nx-own: 1\n",
        "agent:\n  function_declarations: !include a.yaml\n",
        "[",
    ],
)
def test_a_broken_file_of_tools_still_fails_it(text):
    assert lint(text, "--skip-other-files").exit_code == 2


LISTED = [{"name": "from", "type": "string"}]


@pytest.mark.parametrize(
    "content",
    [
        {"sources": {}, "tools": {"search": {"kind": "sql", "parameters": LISTED}}},
        {"tools": {"search": {"description": "d", "parameters": obj("from")}}},
        {"tools": [{"name": "search", "parameters": LISTED}, {"name": "ping"}]},
        [{"name": "search", "description": "d", "parameters": LISTED}],
    ],
)
def test_another_products_tools_are_only_a_warning_in_the_hook(content):
    done = lint(content, "--skip-other-files")
    assert done.exit_code == 0 and "warning[unchecked-file]" in done.stdout
    assert lint(content).exit_code
    with pytest.raises(SchemaError):
        Toolbox().load("tools.yaml")


def test_one_such_tool_among_our_own_is_a_mistake():
    tools = [tool(obj("to")), {"name": "search", "parameters": LISTED}]
    assert lint(tools, "--skip-other-files").exit_code == 1


def test_the_summary_says_how_many_tools_had_no_parameters():
    done = lint({"tools": [{"name": "a"}, {"name": "b"}, tool(obj())]})
    assert done.stdout == "Checked 3 tools (2 with no parameters to check): no findings.\n"


def test_one_illegal_name_in_many_tools_is_one_finding_of_the_text():
    tools = [tool(obj("api-key"), f"t{number}") for number in range(71)]
    done = lint([*tools, tool(obj("a-b"))])
    assert done.stdout.count("error[") == 2 and "71 properties of 71 tools" in done.stdout
    assert len(json.loads(lint(tools, "--format", "json").stdout)) == 71


@pytest.mark.parametrize("target", ["app.py", "app.ipynb", "app.py:TOOLS"])
def test_python_code_gets_the_hint_to_name_a_module(target):
    Path(target.partition(":")[0]).write_text("{}")
    done = run("lint", target)
    assert done.exit_code == 2 and "package.module:NAME" in done.stdout


def test_a_helm_template_with_a_name_is_passed_over():
    Path("jobs.yaml").write_text("{{- range .Values.jobs }}\nname: {{ .name }}\n{{- end }}\n")
    assert run("lint", "--skip-other-files", "jobs.yaml").exit_code == 0


def test_so_is_one_with_a_name_and_a_description():
    text = "name: {{ .Values.name }}\ndescription: {{ .Values.about | quote }}\n"
    assert lint(text, "--skip-other-files").exit_code == 0


@pytest.mark.parametrize(
    ("name", "content", "tools"),
    [
        ("products.json", [{"name": n, "description": "A fruit."} for n in ("apple", "pear")], 2),
        ("people.json", [{"name": "ann"}, {"name": "bo"}], 2),
        ("ping.yaml", {"name": "ping", "description": "Pings.", "tags": ["net"]}, 0),
        ("tools.json", [{"name": "a", "description": "A.", "arguments": LISTED}], 0),
    ],
)
def test_in_a_folder_a_file_that_may_be_tools_or_not_is_named(logs, name, content, tools):
    Path("folder").mkdir()
    Path("folder/good.json").write_text(json.dumps(tool(obj("to"))))
    Path("folder", name).write_text(json.dumps(content))
    Path("folder/package.json").write_text('{"name": "a", "description": "A.", "version": "1"}')
    (toolbox := Toolbox()).load("folder")
    assert [(each["rule"], Path(each["file"]).name) for each in logs] == [("unchecked-file", name)]
    assert len(toolbox.names) == 1 + tools


@pytest.mark.parametrize(
    ("name", "status"),
    [('{{ template "x.name" . }}', 0), ("{{ .name }}", 0), ("{{ date range }}", 2)],
)
def test_only_helms_own_syntax_makes_a_template(name, status):
    assert lint(f"name: {name}\ndescription: [A.\n", "--skip-other-files").exit_code == status
