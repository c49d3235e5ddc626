"""A plain client beside a guarded one with no option, in chats that Gemini is said to reject.

The server is a strict FakeGemini, which imitates the public reports. No mend was tried on Gemini.
"""

import contextlib
import logging

from google.genai import errors, types

from safetools.testing import Call, Failure, FakeGemini

MODEL = "gemini-3.8-flash"
CONFIG = {"tools": [{"function_declarations": [{"name": "pay"}]}]}


def pay(chat) -> None:
    """Ask the model to pay, run its call, and send the result."""
    (call,) = chat.send_message("Pay the rent.").function_calls
    result = types.FunctionResponse(id=call.id, name=call.name, response={"output": "receipt 17"})
    chat.send_message(types.Part(function_response=result))


def trimmed(client, gemini):
    """A chat that is trimmed to its last two contents, and so begins with a result."""
    chat = client.chats.create(model=MODEL, config=CONFIG)
    gemini.script(Call("pay"), "Paid.")
    pay(chat)
    return client.chats.create(model=MODEL, config=CONFIG, history=chat.get_history()[-2:])


def interrupted(client, gemini):
    """A chat whose tool has run, and whose next request has met a 503."""
    chat = client.chats.create(model=MODEL, config=CONFIG)
    gemini.script(Call("pay"), Failure(503))
    with contextlib.suppress(errors.ServerError):
        pay(chat)
    return chat


def next_message(chat, gemini) -> str:
    gemini.script(lambda request: "Yes." if "receipt 17" in str(request.body) else "I cannot tell.")
    try:
        return chat.send_message("Is the rent paid?").text
    except errors.ClientError as error:
        return f"{error.code} {error.message}"


logging.getLogger("safetools").setLevel(logging.ERROR)  # each mend is a warning, once
print("These answers are simulated.")
for broken_chat in (trimmed, interrupted):
    print(f'\n{broken_chat.__doc__} Then: "Is the rent paid?"')
    for name, make in (("genai.Client", FakeGemini.client), ("GuardedClient", FakeGemini.guarded)):
        with FakeGemini(strict=True) as gemini, make(gemini) as client:
            print(f"  {name:14} {next_message(broken_chat(client, gemini), gemini)}")
