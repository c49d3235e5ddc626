"""With no option, a handler gets only what its tool declares, and nothing is lost unsaid."""

import functools
import json
import re
from pathlib import Path

import pytest

from safetools import SchemaError, Toolbox, ToolFileError, assert_clean
from safetools._cli.targets import TOOL_FILES

from support import ROOT, answer, call, events, obj, results, run, sync, tool

pytestmark = pytest.mark.usefixtures("project")


def stock(shop: str, item: str, **others) -> str:
    """Count an item."""
    return f"{item} in {shop}"


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: functools.update_wrapper(f, stock)])
@pytest.mark.parametrize("bound", [((), {"shop": "north"}), (("north",), {})])
def test_what_a_partial_binds_is_neither_declared_nor_replaceable(wrap, bound):
    toolbox = Toolbox(wrap(functools.partial(stock, *bound[0], **bound[1])))
    declaration = toolbox["stock"]
    assert list(declaration["parameters_json_schema"]["properties"]) == ["item"]
    assert declaration["description"] == "Count an item."
    calls = call("stock", {"item": "tea"}), call("stock", {"item": "tea", "shop": "south"})
    good, bad = results(toolbox.respond(calls))
    assert good == {"output": "tea in north"} and "error" in bad


@pytest.mark.parametrize(
    ("schema", "key"),
    [(None, "error"), (obj(), "error"), (obj(additionalProperties=True), "output")],
)
def test_a_tool_with_no_parameters_takes_no_argument(schema, key):
    assert list(answer(tool(schema), {"is_admin": True})) == [key]


@pytest.mark.parametrize(
    ("kind", "expected"), [("integer", 2), ("number", 2), (["integer", "string"], "2")]
)
def test_a_number_in_quotes_is_read_where_no_text_is_taken(kind, expected):
    assert answer(tool(obj({"a": {"type": kind}})), {"a": "2"}) == {"output": {"a": expected}}


def test_a_bound_in_quotes_is_enforced():
    declaration = tool(obj({"a": {"type": "integer", "maximum": "100"}}))
    assert [list(answer(declaration, {"a": n})) for n in (100, 101)] == [["output"], ["error"]]


@sync
async def test_an_exception_carries_the_responses_that_had_finished():
    toolbox = Toolbox([tool(name="pay"), tool(name="mail")])
    toolbox.fallback(lambda tool, args: "paid" if tool["name"] == "pay" else 1 / 0)
    calls = [call("pay"), call("mail")]
    with pytest.raises(ZeroDivisionError) as in_order:
        toolbox.respond(calls)
    with pytest.raises(ZeroDivisionError) as together:
        await toolbox.arespond(calls)
    for caught in (in_order, together):
        assert results(caught.value.finished_responses) == [{"output": "paid"}]


PAY = """\
- name: refund
- name: pay
  parameters:
    type: object
    properties:
      sum:
        type: integer
        maximum: 1000
"""


def test_a_reload_refuses_a_file_that_is_cut_off_inside_a_line_and_logs_what_it_changes(logs):
    toolbox, file = Toolbox(), Path("t.yaml")
    file.write_text(PAY)
    toolbox.load(file)
    file.write_text(PAY.removesuffix("000\n"))
    with pytest.raises(ToolFileError, match=r"t\.yaml:8:1.*cut off"):
        toolbox.load(file)
    assert "1000" in str(toolbox["pay"])
    for text in (PAY.strip(), PAY.replace("1000", "1"), "- name: refund\n"):
        file.write_text(text)
        toolbox.load(file)
    changes = [(each["dropped"], each["changed"]) for each in events(logs, "reloaded")]
    assert changes == [([], ["pay"]), (["pay"], [])]


def folder(**files):
    Path("tools").mkdir()
    for name, content in files.items():
        Path(f"tools/{name}.json").write_text(json.dumps(content))
    (toolbox := Toolbox()).load("tools")
    return toolbox.names


def test_a_name_and_a_description_are_one_thing_with_notes_or_without_and_are_named(logs):
    about = {"description": "Does."}
    files = {"a": {"name": "a", **about, "owner": "x"}, "b": {"name": "b", **about}}
    assert folder(**files, package={"name": "p", **about, "version": "1"}) == ("a", "b")
    assert [Path(each["file"]).name for each in events(logs, "finding")] == ["a.json", "b.json"]


def test_a_large_file_of_numbers_is_passed_over():
    assert folder(tools=tool(), data=list(range(230_000))) == ("t",)


def test_no_errors_text_is_unbounded():
    with pytest.raises(SchemaError) as caught:
        assert_clean([tool(name="?" * 100_000), *range(5000)])
    assert len(caught.value.findings) == 5001 and len(str(caught.value)) < 20_000


def test_the_hook_checks_the_tool_files_when_only_the_settings_have_changed():
    pattern = re.search("files: '(.*)'", (ROOT / ".pre-commit-hooks.yaml").read_text())[1]
    assert pattern.startswith(TOOL_FILES) and re.search(pattern, "pyproject.toml")
    Path("bad.yaml").rename("mail-tools.yaml")
    assert "mail-tools.yaml:5" in run("lint", "--skip-other-files", "pyproject.toml").stdout
