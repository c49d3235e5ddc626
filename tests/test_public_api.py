"""These names and signatures are a promise. Add to them; change or remove nothing."""

import dataclasses
import importlib.metadata
import inspect
import pickle

import click
import pytest
from google import genai

import safetools
import safetools.testing
from safetools._base.policy import OPTIONS
from safetools._cli import main
from safetools._client.guarded import ClientOptions

GUARD = (
    "*, tools=None, toolbox=None, policy=None, on_malformed=None, retry_malformed=None, "
    "act_on=None, on_turn=None, observe=False, record=None, label=None, **options)"
)
SIGNATURES = {
    "MalformedCallError.save": "(self, path)",
    "lint": "(tools, *, policy=None, **options)",
    "assert_clean": "(tools, *, policy=None, **options)",
    "plan": "(declaration, *, policy=None, **options)",
    "bisect": "(client, *, model=None, contents=None, tools=None, config=None, incident=None, "
    "confirm=5, max_calls=100, reproduces=None, on_call=None)",
    "GuardedClient": f"(client=None, {GUARD}",
    "install": f"({GUARD}",
    "Installation.uninstall": "(self)",
    "is_guarded": "(client)",
    "Policy": "(*, case=None, rename={}, rename_tools={}, auto_rename=False, allow=frozenset(), "
    "ignore=frozenset())",
    "Policy.load": "(path='pyproject.toml')",
    "Plan.to_wire": "(self, args)",
    "Plan.from_wire": "(self, args)",
    "Toolbox": "(tools=None, *, policy=None, **options)",
    "Toolbox.add": "(self, tools)",
    "Toolbox.load": "(self, path)",
    "Toolbox.add_mcp": "(self, session, prefix='', *, server=None, include=None, exclude=(), "
    "skip_invalid=False, media=True)",
    "Toolbox.remove": "(self, *names)",
    "Toolbox.select": "(self, *names)",
    "Toolbox.handler": "(self, name)",
    "Toolbox.respond": "(self, calls, *, only=None, on_error=None)",
    "Toolbox.arespond": "(self, calls, *, only=None, on_error=None)",
    "Toolbox.fallback": "(self, function)",
    "testing.FakeGemini.client": "(self, **arguments)",
    "testing.FakeGemini.guarded": "(self, **arguments)",
    "testing.FakeGemini.script": "(self, *answers)",
    "testing.FakeGemini.declarations": "(self)",
    "testing.FakeGemini.property_names": "(self)",
    "testing.FakeGemini.close": "(self)",
}
FIELDS = {
    "Finding": "rule severity tool name path pointer message hint file line column",
    "Plan": "name schema original_name",
    "Diagnosis": "outcome tools properties rename trials remark",
    "Trial": "purpose tools rename failed",
    "Turn": "time api model response_id outcome is_lost finish_reason tools attempt retried "
    "tokens names label mends input_tokens cached_tokens",
    "testing.Call": "name args",
    "testing.Collapse": "kind",
    "testing.Failure": "status message",
    "testing.Request": "method path body",
}
POLICY_FLAGS = "--case --rename --rename-tool --auto-rename --allow --ignore --config"
MCP_FLAGS = "--mcp --mcp-timeout --mcp-env"
FLAGS = {
    "lint": f"{MCP_FLAGS} --format --strict --one-set --skip-other-files {POLICY_FLAGS}",
    "plan": f"{MCP_FLAGS} --format {POLICY_FLAGS}",
    "rules": "--all",
    "run": "--observe --record --label --incidents --retry-malformed --on-malformed --act-on "
    + POLICY_FLAGS,
    "report": "--since --format",
    "bisect": f"--model --prompt --incident --confirm --max-calls --dry-run {POLICY_FLAGS}",
}


def public(name):
    value = safetools
    for part in name.split("."):
        value = getattr(value, part)
    return value


def test_names():
    assert " ".join(safetools.__all__) == (
        "RESERVED AlreadyInstalledError AsyncHandlerError Diagnosis Finding GuardedClient "
        "Installation MalformedCallError NoHandlerError Plan Policy SafetoolsError "
        "SchemaError SchemaNameError ToolError ToolFileError Toolbox TranslationError Trial "
        "Turn UnknownToolError UnsupportedSDKError assert_clean bisect install is_guarded lint plan"
    )
    assert all(map(public, safetools.__all__))
    assert safetools.testing.__all__ == ["Call", "Collapse", "Failure", "FakeGemini", "Request"]
    assert list(inspect.signature(safetools.testing.FakeGemini).parameters) == [
        "trigger",
        "failure_rate",
        "noise",
        "seed",
        "collapse",
        "strict",
    ]


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    parameters = inspect.signature(public(name)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == SIGNATURES[name]


@pytest.mark.parametrize("name", FIELDS)
def test_fields(name):
    fields = (field.name for field in dataclasses.fields(public(name)))
    assert " ".join(field for field in fields if not field.startswith("_")) == FIELDS[name]


def test_flags():
    assert {
        name: " ".join(each.opts[0] for each in command.params if isinstance(each, click.Option))
        for name, command in main.commands.items()
    } == FLAGS


def test_type_checkers_know_every_keyword_of_the_client():
    assert {field.name for field in dataclasses.fields(safetools.Policy)} == OPTIONS
    assert (
        ClientOptions.__annotations__.keys() - OPTIONS
        == inspect.signature(genai.Client).parameters.keys() | {"enterprise"}  # not in 1.65
    )


def test_every_error_is_exported():
    pending = [safetools.SafetoolsError]
    for error in pending:
        pending += error.__subclasses__()
    assert {error.__name__ for error in pending} <= set(safetools.__all__)


def test_the_version_is_that_of_the_distribution():
    assert safetools.__version__ == importlib.metadata.version("safetools")


@pytest.mark.parametrize("name", [name for name in safetools.__all__ if name.endswith("Error")])
def test_an_error_pickles_under_its_public_name(name):
    kind = getattr(safetools, name)
    is_of_findings = issubclass(kind, safetools.SchemaError)
    error = kind([safetools.Finding("keyword", "error", "t")] if is_of_findings else "text")
    pickled = pickle.dumps(error)
    assert b"safetools._" not in pickled
    assert (type(copy := pickle.loads(pickled)), str(copy)) == (kind, str(error))
