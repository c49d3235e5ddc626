"""An assistant over an HTTP API, whose tools are a folder of YAML. `demo.py` runs it."""

import contextvars
import json
import urllib.error
import urllib.request
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from google.genai import types

from safetools import GuardedClient, Policy, SchemaError, Toolbox, ToolError, assert_clean

POLICY = Policy(auto_rename=True)
MOST_STEPS = 5


@dataclass(frozen=True)
class User:
    token: str
    scopes: frozenset[str]


current_user: contextvars.ContextVar[User] = contextvars.ContextVar("current_user")


class Assistant:
    def __init__(self, folder: Path, api_url: str, **connection: Any) -> None:
        self.folder, self.api_url = folder, api_url
        self.toolbox = Toolbox(policy=POLICY)
        self.toolbox.fallback(self.call_api)  # first, so that no tool is ever without a handler
        self.toolbox.load(folder)  # at start-up a bad tool raises, and the deploy stops
        assert_clean(self.toolbox.tools, policy=POLICY)  # and so do too many of them
        self.client = GuardedClient(toolbox=self.toolbox, **connection)

    def reload(self) -> None:
        try:
            self.toolbox.load(self.folder)
        except SchemaError as error:
            print(f"Kept the old tools: {error}")

    def call_api(self, tool: Mapping[str, Any], args: dict[str, Any]) -> Any:
        """Serves every tool, by its `x-http`. It runs in a thread, in the caller's context."""
        method, route = tool["x-http"]["method"], tool["x-http"]["path"]
        in_path = {k: quote(str(args.pop(k)), safe="") for k in list(args) if f"{{{k}}}" in route}
        request = urllib.request.Request(self.api_url + route.format(**in_path), method=method)
        request.add_header("Authorization", f"Bearer {current_user.get().token}")
        if method == "POST":
            request.data = json.dumps(args).encode()
        elif args:
            request.full_url += f"?{urlencode(args)}"
        try:
            with urllib.request.urlopen(request, timeout=10) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            raise ToolError(f"The API answered {error.code}.") from error

    async def answer(self, user: User, history: list[Any], prompt: str) -> AsyncIterator[str]:
        """Stream the answer's text, and add the turns to `history`."""
        box = self.toolbox
        offered = box.select(*(name for name in box.names if box[name]["x-scope"] in user.scopes))
        chat = self.client.aio.chats.create(
            model="gemini-3.8-flash", config={"tools": offered}, history=history
        )
        message: Any = prompt
        for _ in range(MOST_STEPS):
            calls: list[types.FunctionCall] = []
            async for chunk in await chat.send_message_stream(message):
                calls += chunk.function_calls or ()
                for part in chunk.parts or ():
                    if part.text and not part.thought:
                        yield part.text
            if not calls:
                history[:] = chat.get_history()
                return
            current_user.set(user)
            message = await box.arespond(calls)
        yield "That took too many steps."
