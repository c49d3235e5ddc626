"""Every claim, on the real API. See "Try it on a model" in docs/problem.md."""

import os

import pytest
from google import genai

from claims import CLAIMS, Trial
from wire import Wire

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

NO_KEY = (
    "No live test was run: set GEMINI_API_KEY, or GOOGLE_GENAI_USE_VERTEXAI=true with "
    "GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION."
)


@pytest.fixture(scope="module")
def trial():
    given = os.environ.get
    flags = (given(f"GOOGLE_GENAI_USE_{name}", "").lower() for name in ("VERTEXAI", "ENTERPRISE"))
    if not (given("GEMINI_API_KEY") or given("GOOGLE_API_KEY") or {"1", "true"} & {*flags}):
        pytest.skip(NO_KEY)
    model = given("SAFETOOLS_LIVE_MODEL", "gemini-3.8-flash")
    live_model = given("SAFETOOLS_LIVE_AUDIO_MODEL", "gemini-3.1-flash-live-preview")
    with Wire() as wire:
        yield Trial(genai.Client, wire, model, live_model)


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.name)
def test_the_guarded_form_is_served(trial, claim, record_property):
    record_property("claim", row := trial.row(claim))
    if not claim.holds_for(row):
        pytest.fail(f"a guarded client got: {row[-1]}", pytrace=False)
