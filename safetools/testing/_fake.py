"""`FakeGemini`: starts the server, and makes clients for it."""

import threading
from collections.abc import Mapping
from typing import Any, Self, Unpack

from google.genai import types
from google.oauth2.credentials import Credentials

from safetools._base.names import KEYWORDS
from safetools._client.guarded import ConnectionOptions, GuardedClient, GuardedOptions
from safetools._client.sdk.hooks import Client
from safetools.testing._answers import Collapse, CollapseForm, Request, Script
from safetools.testing._apis import Apis, declarations_in
from safetools.testing._model import Model, Trigger, property_names
from safetools.testing._server import HOST, Server, contexts


class FakeGemini:
    """A loopback server for the real SDK, from construction until `close()` or the end of `with`.

    It imitates the public reports, and is not Gemini. Unscripted, it calls every tool by the names
    that it was sent, answers results with text, and collapses the turn when the trigger is there.

    Args:
        trigger: The property names that collapse a turn, or a test of the declarations.
        failure_rate: How often a turn with the trigger collapses.
        noise: How often any other turn collapses.
        seed: Makes those chances repeatable.
        collapse: The kind of `Collapse` that such a turn is.
        strict: Answer 400 to declarations and histories that Gemini is reported to reject, and to
            a turn past the end of the script.

    Attributes:
        requests: Everything that was received, in order.
    """

    def __init__(
        self,
        *,
        trigger: Trigger = KEYWORDS,
        failure_rate: float = 1.0,
        noise: float = 0.0,
        seed: int = 0,
        collapse: CollapseForm = "malformed",
        strict: bool = False,
    ) -> None:
        self.requests: list[Request] = []
        self._model = Model(trigger, failure_rate, noise, seed, Collapse(collapse), strict)
        self._server = Server(Apis(self._model, strict), self.requests.append)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self._server.server_address[1]}"

    @property
    def http_options(self) -> types.HttpOptions:
        """The options that point a client of your own making at this server."""
        trust = contexts()[1]
        return types.HttpOptions(
            base_url=self.url,
            client_args={"verify": trust, "trust_env": False},
            async_client_args={"ssl": trust, "verify": trust, "trust_env": False},
        )

    @property
    def environ(self) -> dict[str, str]:
        """The environment variables that point a client of someone else's making at this server."""
        return {
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_API_KEY": "fake",
            "GOOGLE_GENAI_USE_VERTEXAI": "false",
            "GOOGLE_GENAI_USE_ENTERPRISE": "false",
            "no_proxy": HOST,
        }

    def client(self, **arguments: Unpack[ConnectionOptions]) -> Client:
        """A plain client of this server. With `vertexai=True`, it has dummy credentials."""
        return Client(**self._connection(arguments))

    def guarded(self, **arguments: Unpack[GuardedOptions]) -> GuardedClient:
        """A `GuardedClient` of this server."""
        return GuardedClient(**self._connection(arguments))

    def script(self, *answers: Script) -> None:
        """Queue answers, one for each coming turn of the model, in any API.

        An answer is text, a `Call`, a list of those two, a `Collapse`, a `Failure`, raw JSON
        (a list of it for a stream), or a function from the `Request` to one of these.
        """
        self._model.script.extend(answers)

    def declarations(self) -> list[dict[str, Any]]:
        """The function declarations of the latest request that had any."""
        found = (list(declarations_in(request.body)) for request in reversed(self.requests))
        return next(filter(None, found), [])

    def property_names(self) -> list[str]:
        """The names of the properties in `declarations()`, at every depth."""
        return property_names(self.declarations())

    def _connection(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        given = types.HttpOptions.model_validate(arguments.get("http_options") or {})
        options = self.http_options.model_copy(update={k: v for k, v in given if v is not None})
        identity: dict[str, Any] = {"api_key": "fake", "vertexai": False}
        if arguments.get("vertexai") or arguments.get("enterprise"):
            credentials = Credentials("fake")  # type: ignore[no-untyped-call]
            identity = {"credentials": credentials, "project": "fake", "location": "us-central1"}
        return {**identity, **arguments, "http_options": options}
