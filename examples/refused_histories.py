"""A plain client beside a guarded one with no option, on histories that Gemini is said to refuse.

The server is a strict FakeGemini, which imitates the public reports. No mend was tried on Gemini.
"""

import logging

from google.genai import errors

from safetools.testing import FakeGemini

CONFIG = {"tools": [{"function_declarations": [{"name": "forecast"}]}]}
PROMPT = {"role": "user", "parts": [{"text": "Rain?"}]}
CALL = {"function_call": {"name": "forecast"}}
SIGNED = {"role": "model", "parts": [{**CALL, "thought_signature": b"signature"}]}
RESULT = {"role": "user", "parts": [{"function_response": {"name": "forecast", "response": {}}}]}
HISTORIES = {
    "stored without its signature": [PROMPT, {"role": "model", "parts": [CALL]}, RESULT],
    'with a result under role="tool"': [PROMPT, SIGNED, {**RESULT, "role": "tool"}],
    "trimmed to begin with a call": [SIGNED, RESULT],
    "trimmed to begin with a result": [RESULT],
}


def outcome(client, contents) -> str:
    try:
        client.models.generate_content(model="gemini-3.8-flash", contents=contents, config=CONFIG)
    except errors.ClientError as error:
        return " ".join([str(error.code), *getattr(error, "__notes__", ())])
    return "served"


logging.getLogger("safetools").setLevel(logging.ERROR)  # each mend is a warning, once
print("These answers are simulated.")
with FakeGemini(strict=True) as gemini:
    gemini.script(*["No rain."] * len(HISTORIES))
    plain, guarded = gemini.client(), gemini.guarded()
    for name, contents in HISTORIES.items():
        print(f"\nA history {name}")
        print(f"  genai.Client   {outcome(plain, contents)}")
        print(f"  GuardedClient  {outcome(guarded, contents)}")
