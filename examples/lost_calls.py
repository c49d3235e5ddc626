"""A plain client beside a guarded one with no option, on a model that loses some turns."""

import logging

from safetools.testing import FakeGemini

REQUESTS = 200
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CONFIG = {"tools": [{"function_declarations": [{"name": "forecast", "parameters": SCHEMA}]}]}


def is_lost(client) -> bool:
    response = client.models.generate_content(model="m", contents="Rain?", config=CONFIG)
    return not response.function_calls


logging.getLogger("safetools").setLevel(logging.ERROR)  # each retry is a warning
print("These figures are simulated: a fake model loses one turn in five, at random.")
with FakeGemini(noise=0.2) as gemini:
    for name, client in (("genai.Client", gemini.client()), ("GuardedClient", gemini.guarded())):
        gemini.requests.clear()
        lost = sum(is_lost(client) for _ in range(REQUESTS))
        print(f"{name:14} lost {lost:2} of {REQUESTS} calls, in {len(gemini.requests)} requests")
