import pytest

from safetools import SchemaNameError, Toolbox

from support import ask, obj, python, tool, typed_tool


def test_a_rename_is_logged_once_a_declaration_without_values(gemini, logs):
    declaration = tool(obj({"mail": obj("from")}))
    client = gemini.guarded(tools=declaration, auto_rename=True, api_key="secret")
    for _ in range(3):
        ask(client, declaration, contents="private")
    assert logs == [
        {
            "event": "safetools.renamed",
            "log_level": "info",
            "tool": "t",
            "sent_as": "t",
            "properties": {"mail.from": "from_"},
        }
    ]


def test_a_warning_on_an_addition_is_logged_once(gemini, logs):
    for _ in range(2):
        gemini.guarded(tools=typed_tool(obj({"a": {"type": "integer", "maximum": "1"}})))
    assert [(entry["event"], entry["rule"], entry["path"]) for entry in logs] == [
        ("safetools.finding", "bound-not-a-number", "a")
    ]


def test_unconfigured_it_uses_the_standard_logger_and_never_stdout():
    done = python(
        "-c",
        f"""
import logging, structlog, safetools
safetools.Toolbox({tool(obj("in"))!r}, auto_rename=True)
logging.basicConfig(level="INFO")
safetools.Toolbox({tool(obj("for"))!r}, auto_rename=True)
assert not structlog.is_configured()
""",
    )
    assert (done.returncode, done.stdout) == (0, "")
    (line,) = done.stderr.splitlines()
    assert line.startswith("INFO:safetools:event='safetools.renamed'")
    assert "for_" in line


def test_under_standard_logging_the_fields_are_on_the_record(caplog):
    toolbox = Toolbox(tool(obj("a")))
    toolbox.fallback(lambda tool, args: None)
    toolbox.respond([{"name": "t", "args": {"a": 1}}])
    (record,) = caplog.records
    assert (record.event, record.tool, record.paths) == ("safetools.arguments_refused", "t", ["a"])
    assert "safetools" in record.pathname and "structlog" not in record.pathname


def test_a_refusal_is_logged_once_in_case_a_framework_swallows_it(gemini, logs):
    client = gemini.guarded()
    for _ in range(2):
        with pytest.raises(SchemaNameError):
            ask(client, tool(obj("in")))
    assert [(each["event"], each["error"], each["findings"]) for each in logs] == [
        ("safetools.refused", "SchemaNameError", ["t: in [keyword]"])
    ]
