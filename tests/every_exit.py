"""Prints the key that a call brings back through each exit of the SDK, by either way in."""

import asyncio
import json
import re
import warnings

from google import genai

import safetools
from safetools.testing import FakeGemini

SEND = {"name": "send", "parameters": {"type": "object", "properties": {"from": {}}}}
REQUEST = {"model": "m", "config": {"tools": [{"function_declarations": [SEND]}]}}
INTERACTION = {"model": "m", "input": "go", "tools": [{"type": "function", **SEND}]}


async def rest(client):
    request = {**REQUEST, "contents": "go"}
    return [
        client.models.generate_content(**request),
        *client.models.generate_content_stream(**request),
        await client.aio.models.generate_content(**request),
        *[each async for each in await client.aio.models.generate_content_stream(**request)],
    ]


async def interactions(client):
    stream = client.interactions.create(**INTERACTION, stream=True)
    return [client.interactions.create(**INTERACTION), *stream]


async def live(client):
    async with client.aio.live.connect(**REQUEST) as session:
        await session.send_realtime_input(text="go")
        return [await anext(session.receive())]


async def socket(client):
    created = await client.aio.interactions.create(**INTERACTION)
    async with client.aio.interactions.connect(created.id) as connection:
        return [await anext(connection.receive())]


async def key(gemini, way, exit):
    try:
        if way == "install":
            safetools.install(auto_rename=True)
        answers = await exit(
            gemini.client() if way == "install" else gemini.guarded(auto_rename=True)
        )
    except safetools.UnsupportedSDKError as error:
        return type(error).__name__
    return " ".join({*re.findall(r"\bfrom_?\b", str([each.model_dump() for each in answers]))})


warnings.simplefilter("ignore")
exits = [rest, interactions, live, *[socket] * genai.__version__.startswith("3.")]
with FakeGemini() as gemini:
    results = [
        (way, exit.__name__, asyncio.run(key(gemini, way, exit)))
        for way in ("client", "install")
        for exit in exits
    ]
print(json.dumps([genai.__file__, results]))
