"""`GuardedClient`, the drop-in for `genai.Client`."""

from typing import TypedDict, Unpack

import google.auth.credentials
from google.genai import types
from google.genai.client import DebugConfig

from safetools._base.policy import OPTIONS, Options, Policy
from safetools._client.sdk.hooks import Client, Exit
from safetools._client.sdk.probe import require
from safetools._client.sdk.proxy import ProxiedClient
from safetools._client.settings import ActOn, RecordPath, Settings
from safetools._guard.guard import Guard, OnMalformed, OnTurn
from safetools._toolbox.toolbox import Toolbox
from safetools._tools.shapes import AnyTools


class ConnectionOptions(TypedDict, total=False):
    """The keywords of `genai.Client`."""

    api_key: str | None
    vertexai: bool | None
    enterprise: bool | None
    credentials: google.auth.credentials.Credentials | None
    project: str | None
    location: str | None
    debug_config: DebugConfig | None
    http_options: types.HttpOptions | types.HttpOptionsDict | None


class ClientOptions(Options, ConnectionOptions, total=False):
    """The policy's keywords and those of `genai.Client`."""


class GuardedOptions(ClientOptions, total=False):
    """Every keyword of `GuardedClient`."""

    tools: AnyTools | None
    toolbox: Toolbox | None
    policy: Policy | None
    on_malformed: OnMalformed | None
    retry_malformed: int | None
    act_on: ActOn | None
    on_turn: OnTurn | None
    observe: bool
    record: RecordPath | None
    label: str | None


class GuardedClient(ProxiedClient):
    """A `genai.Client` that lints every declaration it sends, and renames what the policy says.

    Args:
        client: An existing client to guard. It stays usable and unguarded, `close()` closes it,
            and no connection argument may be given beside it.
        tools: Tools for `toolbox`, linted now. Nothing is ever added to a request on its own.
        toolbox: A toolbox to share with other clients, in place of `tools`. It brings its policy.
        policy: The policy as one value. Its options may also be keywords, which override it.
        on_malformed: What to do with a turn that stays lost. By default it is logged and
            returned, and a wrong call that would run gets `not_made_` before its name. `"log"`
            leaves the name as it is, `"raise"` raises `MalformedCallError`, and a function is
            called with that error.
        retry_malformed: How often to send such a request again. By default twice, unless the
            server may have acted for it.
        act_on: The kinds of loss that those two apply to; by default `"all"`.
        on_turn: Called with the `Turn` of each attempt at a request that offers functions.
        observe: Change and refuse nothing: only log the findings, and judge the turns.
        record: A file to append turns and findings to, for `safetools report`, or `"-"` for
            standard output.
        label: The name of this deploy in the record. By default it is made from the settings.

    Raises:
        SchemaNameError: A name in `tools` is refused.
        SchemaError: `tools` have another error.
        UnsupportedSDKError: The installed SDK does not let the guard see what it sends.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        tools: AnyTools | None = None,
        toolbox: Toolbox | None = None,
        policy: Policy | None = None,
        on_malformed: OnMalformed | None = None,
        retry_malformed: int | None = None,
        act_on: ActOn | None = None,
        on_turn: OnTurn | None = None,
        observe: bool = False,
        record: RecordPath | None = None,
        label: str | None = None,
        **options: Unpack[ClientOptions],
    ) -> None:
        connection = {name: value for name, value in options.items() if name not in OPTIONS}
        if client is not None:
            _check_guardable(client, sorted(connection))
        policy_options = {name: value for name, value in options.items() if name in OPTIONS}
        settings = Settings(
            tools,
            toolbox,
            policy,
            policy_options,
            on_malformed=on_malformed,
            retry_malformed=retry_malformed,
            act_on=act_on,
            on_turn=on_turn,
            observe=observe,
            record=record,
            label=label,
        )
        self._toolbox = settings.toolbox
        working: Guard | None = None
        with settings.guard.logging_errors_if_observing():
            require(Exit.REST)
            working = settings.guard
        super().__init__(
            working, client, connection, settings.guard.logging_errors_if_observing()(require)
        )

    @property
    def toolbox(self) -> Toolbox:
        """The registered tools and their handlers."""
        return self._toolbox


def _check_guardable(client: object, connection: list[str]) -> None:
    if isinstance(client, GuardedClient):
        raise TypeError("this client is guarded already; guard the plain one, with one policy")
    if not isinstance(client, Client):
        raise TypeError(f"the client must be a genai.Client, not a {type(client).__name__}")
    if connection:
        raise TypeError(
            f"beside an existing client, which has its own connection, only the guard's "
            f"keywords can be given, not {', '.join(connection)}"
        )
