"""A turn collapses, the guard refuses at start-up, and a rename cures it.

Needs no key or network: it runs on FakeGemini, which imitates the public reports. With --live it
uses the real API, and GEMINI_API_KEY.
"""

import argparse
import contextlib
import json
import sys

from google import genai

from safetools import GuardedClient, SafetoolsError, SchemaNameError
from safetools.testing import FakeGemini

REMINDER = {
    "name": "set_reminder",
    "description": "Remind the user of something later.",
    "parameters": {
        "type": "object",
        "properties": {"note": {"type": "string"}, "in": {"type": "string"}},
        "required": ["note", "in"],
    },
}


def demonstrate(options: argparse.Namespace, fake: FakeGemini | None) -> None:
    guarded = fake.guarded if fake else GuardedClient

    def start(**policy: bool) -> GuardedClient:
        client = guarded(**policy)
        if options.tools:
            client.toolbox.load(options.tools)
        else:
            client.toolbox.add(REMINDER)
        return client

    renaming = start(auto_rename=True)
    config = {"tools": renaming.toolbox.tools}  # in original names
    request = {"model": options.model, "contents": options.prompt, "config": config}

    print("1. A plain genai.Client")
    with fake.client() if fake else genai.Client() as plain:
        response = plain.models.generate_content(**request)
    reason = response.candidates[0].finish_reason.value
    print(f"   HTTP 200, finish reason {reason}, {len(response.function_calls or [])} calls")

    print("\n2. GuardedClient refuses at start-up")
    try:
        start()
        print("   (These tools have no unsafe name.)")
    except SchemaNameError as error:
        print(f"   SchemaNameError: {error}".replace("\n", "\n   "))

    print("\n3. GuardedClient(auto_rename=True)")
    response = renaming.models.generate_content(**request)
    if fake:
        print(f"   the model was sent: {json.dumps(list(dict.fromkeys(fake.property_names())))}")
    for call in response.function_calls or []:
        print(f"   your code receives: {json.dumps(call.name)} {json.dumps(call.args)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="?", help="a tools file or folder to use instead")
    parser.add_argument("--live", action="store_true", help="send two requests to the real API")
    parser.add_argument("--model", default="gemini-3.8-flash")
    parser.add_argument("--prompt", default="Remind me in ten minutes to water the ferns.")
    options = parser.parse_args()
    with contextlib.nullcontext() if options.live else FakeGemini() as fake:
        try:
            demonstrate(options, fake)
        except (SafetoolsError, ValueError, genai.errors.APIError) as error:
            sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
