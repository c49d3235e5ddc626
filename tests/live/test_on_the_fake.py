"""The live cases are known to run, to cover every claim, and to fail when a cure is broken."""

import functools
import os

import pytest

from safetools._base.fields import each, get
from safetools._check import placement, tool
from safetools._guard.refused import faults
from safetools._guard.turns import feedback
from safetools._guard.turns.outcomes import KINDS
from safetools.testing import Call, Collapse, Failure, FakeGemini

from claims import CLAIMS, LOSSES, SERVED, Trial
from support import HAS_INTERACTIONS, ROOT, python
from wire import MOST_REQUESTS, Wire

BY_COVERS = {claim.covers: claim for claim in CLAIMS}
MENDS = [fault.name for fault in faults.FAULTS if fault.mend]
MOVES = sorted({*placement.rules_that_move(), "live-typed-only"})


def as_reported(gemini, request, *, refuses_ids=False):
    """A model that calls its tool, and has the faults that no 400 of the strict fake shows."""
    body, (declared,) = request.body, gemini.declarations()
    history = get(body, "contents") or get(body, "input")
    calls = each(body, "contents", "parts", "functionCall")
    mode = get(body, "toolConfig", "functionCallingConfig", "mode")
    if refuses_ids and any("id" in call for call in calls):
        return Failure(400, "Unknown name \"id\" at 'contents[1].parts[0].function_call'")
    if "in" in gemini.property_names():
        return Collapse()
    if "Rain" in str(history) or (mode or get(body, "generation_config", "tool_choice")) in (
        "NONE",
        "none",
    ):
        return "Rain."
    if request.method == "WS" and "parameters" not in declared:
        return Call(declared["name"])
    is_empty = str(get(declared, "parameters", "properties", "city", "type")) == "object"
    return Call(
        declared["name"], dict.fromkeys(gemini.property_names(), {} if is_empty else "Oslo")
    )


def trial_of(gemini, wire, vertexai, **faults_of_the_model):
    gemini.script(*[functools.partial(as_reported, gemini, **faults_of_the_model)] * 500)
    connect = functools.partial(gemini.client, vertexai=vertexai)
    return Trial(connect, wire, "gemini-3.8-flash", "gemini-3.1-flash-live-preview")


@pytest.mark.parametrize("vertexai", [False, True])
def test_every_case_passes_within_the_budget_and_sends_every_form_of_feedback(vertexai):
    with FakeGemini(strict=True) as gemini, Wire() as wire:
        trial = trial_of(gemini, wire, vertexai)
        rows = [trial.row(claim) for claim in CLAIMS]
    assert [row for claim, row in zip(CLAIMS, rows, strict=True) if not claim.holds_for(row)] == []
    assert wire.count < MOST_REQUESTS - 20  # which leaves room for retries
    assert {row[3] for row in rows if row[0].startswith("Retry on generate")} == {"lost"}
    lines = [*(kind.line for kind in KINDS), feedback._NO_FUNCTION, feedback._MUST_CALL]
    for field in ("contents", "input")[: 1 + HAS_INTERACTIONS]:
        sent = str([get(request.body, field) for request in gemini.requests])
        assert [line for line in (*lines, "was not run", "no tool named") if line not in sent] == []


def test_every_rule_and_row_has_a_case():
    retried = {kind.name for kind in KINDS if kind.line or kind.surely_meant_a_call}
    assert {loss.kind for loss in LOSSES.values()} == retried
    assert {*MOVES, *(fault.name for fault in faults.FAULTS)} <= BY_COVERS.keys()
    assert all(BY_COVERS[name].must_be_served for name in (*MOVES, *MENDS))


def fails_on_a_back_end(name):
    for vertexai in (False, True):
        with FakeGemini(strict=True) as gemini, Wire() as wire:
            trial = trial_of(gemini, wire, vertexai, refuses_ids=name == "refused-id")
            if not BY_COVERS[name].holds_for(trial.row(BY_COVERS[name])):
                return True
    return False


@pytest.mark.parametrize("name", MENDS)
def test_breaking_a_mend_fails_its_case(monkeypatch, name):
    assert name != "refused-id" or not fails_on_a_back_end(name)
    broken = [
        fault._replace(mend=lambda draft, targets: None) if fault.name == name else fault
        for fault in faults.FAULTS
    ]
    monkeypatch.setattr(faults, "FAULTS", broken)
    assert fails_on_a_back_end(name)


@pytest.mark.parametrize("name", MOVES)
def test_breaking_a_move_fails_its_case(monkeypatch, name):
    def place(*arguments):
        move = placement.place(*arguments)
        return None if move and move.reason == name else move

    monkeypatch.setattr(tool, "place", place)
    assert fails_on_a_back_end(name)


def test_a_429_is_waited_out_and_no_more_is_sent_than_the_budget():
    waits = []
    with FakeGemini() as gemini, Wire(waits.append) as wire:
        gemini.script(Failure(429, "Please retry in 7.2s."), Failure(429))
        trial = trial_of(gemini, wire, False)
        assert (trial.row(BY_COVERS["keyword"])[-1], waits) == (SERVED, [8, 30])
        wire.count = MOST_REQUESTS
        with pytest.raises(pytest.skip.Exception, match="150 requests"):
            trial.row(BY_COVERS["keyword"])
    assert len(gemini.requests) == 4


def live_run(**variables):
    own = {
        k: v for k, v in os.environ.items() if not k.startswith(("GEMINI_", "GOOGLE_", "PYTEST_"))
    }
    arguments = "-m", "pytest", "-q", "-m", "live", "-k", "History and role", "tests/live"
    return python(*arguments, "-p", "no:cacheprovider", cwd=ROOT, env=own | variables)


@pytest.mark.slow
def test_the_command_ends_in_a_table_that_holds_no_key():
    with FakeGemini(strict=True) as gemini:
        gemini.script(Call("forecast"), "Rain.", Failure(403, "a-secret-key in a-secret-project"))
        done = live_run(**gemini.environ | {"GOOGLE_API_KEY": "a-secret-key"})
    assert done.returncode == 1 and "a-secret" not in done.stdout
    assert (
        "| Claim | Model | Back end | Plain | Guarded |\n|---|---|---|---|---|\n"
        "| History: `tool-role` | gemini-3.8-flash | Developer API | error 400 | served |\n"
        "| History: `assistant-role` | gemini-3.8-flash | Developer API | error 400 | error 400 |\n"
    ) in done.stdout


@pytest.mark.slow
def test_without_a_key_it_skips_with_one_line():
    done = live_run()
    assert (
        done.returncode == 0 and done.stdout.count("No live test was run: set GEMINI_API_KEY") == 1
    )
