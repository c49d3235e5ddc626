"""Opt in with `pytest -m live`, with GEMINI_API_KEY and SAFETOOLS_LIVE_MODEL set."""

import os

import pytest
from google import genai

from safetools import GuardedClient

from support import config, obj

TRIES = 3
REMINDER = {
    "name": "set_reminder",
    "description": "Remind the user of something after a delay.",
    "parameters": obj("note", "in", required=["note", "in"]),
}


@pytest.mark.live
def test_what_a_model_does_with_a_keyword_and_with_its_alias(capsys):
    model = os.environ.get("SAFETOOLS_LIVE_MODEL")
    if not model:
        pytest.skip("set SAFETOOLS_LIVE_MODEL to the model to try")
    prompt = "Remind me in ten minutes to water the ferns."
    seen = {}
    with genai.Client() as plain:
        for sent, client in (("in", plain), ("in_", GuardedClient(plain, rename={"in": "in_"}))):
            for _ in range(TRIES):
                response = client.models.generate_content(
                    model=model, contents=prompt, config=config(REMINDER)
                )
                keys = [sorted(call.args) for call in response.function_calls or ()]
                seen.setdefault(sent, []).append(keys)
                reason = response.candidates[0].finish_reason
                with capsys.disabled():
                    print(f"\n{model} was sent `{sent}`: {reason}, keys {keys}")
    assert seen["in_"] == [[["in", "note"]]] * TRIES
