"""The table of every private name of google-genai that the guard relies on.

`proxy.py` builds a `GuardedClient` from it, `patches.py` patches the same places for `install`,
and `probe.py` checks that they are still there.
"""

import enum
import importlib.util
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from safetools._client.sdk import arguments, chats, http_client, interactions, rest, websocket

__all__ = ["HOOKS", "AsyncClient", "BaseApiClient", "Client", "Exit", "Hook", "Use", "hooks"]


class Exit(enum.Enum):
    """A place where the SDK hands bytes to the network, and what leaves there."""

    REST = "generate, chats, caches and batches"
    HTTP = "interactions, agents and triggers"
    WEBSOCKET = "Live"


class Use(enum.Enum):
    """What the guard does with a name."""

    METHOD = enum.auto()  # calls go to `wrap(guard, method, *arguments)`
    ATTRIBUTE = enum.auto()  # an instance's value is read as `wrap(value, guard)`
    ENTRANCE = enum.auto()  # the exit is probed before this is used, if the SDK has it
    CALLER = enum.auto()  # it calls a METHOD, so a proxy must run it with itself as `self`
    TOOLS = enum.auto()  # a public method, most of which take tools; it is wrapped as a METHOD is
    RESOURCE = enum.auto()  # it gives an object that has such methods
    OPTIONAL = enum.auto()  # the guard asks it, and does without if it is gone
    NEEDED = enum.auto()  # the guard calls or overrides it


class Hook(NamedTuple):
    """One name, as `module:Class.member` below `google.genai`, and the exit that it serves."""

    exit: Exit
    place: str
    use: Use = Use.NEEDED
    wrap: Callable[..., Any] | None = None
    way: str = "proxy and patch"  # which of the two ways in needs it

    @property
    def name(self) -> str:
        return self.place.rpartition(".")[2].rpartition(":")[2]

    def is_member_of(self, owner: type) -> bool:
        """Whether `owner` is the class that has the name. This imports nothing."""
        return f"google.genai.{self.place}" == f"{owner.__module__}:{owner.__name__}.{self.name}"

    @property
    def is_imported(self) -> bool:
        return f"google.genai.{self.place.partition(':')[0]}" in sys.modules

    @property
    def owner(self) -> Any:
        """The class or module that has the name, or `None` if this SDK lacks it."""
        path, _, member = self.place.partition(":")
        try:
            module = importlib.import_module(f"google.genai.{path}")
        except ImportError:
            return None
        return _own_class(module, member.partition(".")[0]) if "." in member else module


REST, HTTP, WEBSOCKET = Exit
_API = "_api_client:BaseApiClient"
_CONFIGURATION = "_gaos.sdkconfiguration:SDKConfiguration"
_INTERACTIONS = "_gaos.google_genai:{}GeminiNextGenInteractions"
# Before 2.9, closing a client reads this too, which must not be refused.
_GENERATED_CLIENT = ["_nextgen_client"] if importlib.util.find_spec("google.genai._gaos") else []

HOOKS = (
    Hook(REST, "client:Client._get_api_client"),
    Hook(REST, f"{_API}.request", Use.CALLER),
    Hook(REST, f"{_API}.request_streamed", Use.CALLER),
    Hook(REST, f"{_API}.async_request", Use.CALLER),
    Hook(REST, f"{_API}.async_request_streamed", Use.CALLER),
    Hook(REST, f"{_API}._build_request", Use.METHOD, rest.build_request),
    Hook(REST, f"{_API}._request", Use.METHOD, rest.send),
    Hook(REST, f"{_API}._async_request", Use.METHOD, rest.send_async),
    # `rest.py` also uses a response's `response_stream` and a request's `data`, `url`, `headers`
    # and `timeout`. Only instances have those, so only the probe's trips can check them.
    Hook(REST, "_api_client:HttpResponse.segments"),
    Hook(REST, "_api_client:HttpResponse.async_segments"),
    *(
        Hook(REST, f"{module}:{kind}{method}", Use.TOOLS, wrap)
        for kind in ("", "Async")
        for module, method, wrap in (
            ("models", "Models.generate_content", arguments.call_with_tools),
            ("models", "Models.generate_content_stream", arguments.call_with_tools),
            ("models", "Models.count_tokens", arguments.call_with_declarations),
            ("chats", "Chats.create", arguments.call_with_tools),
            ("chats", "Chat.send_message", chats.send_message),
            ("chats", "Chat.send_message_stream", chats.send_message),
            ("caches", "Caches.create", arguments.call_with_declarations),
            ("batches", "Batches.create", arguments.call_with_tools),
        )
    ),
    Hook(WEBSOCKET, "live:AsyncLive.connect", Use.TOOLS, arguments.call_with_tools),
    *(
        Hook(REST, f"client:{client}.{resource}", Use.RESOURCE, way="proxy")
        for client in ("Client", "AsyncClient")
        for resource in ("models", "chats", "caches", "batches")
    ),
    Hook(REST, "chats:Chat.record_history", Use.TOOLS, chats.record_history, "proxy"),
    Hook(REST, "chats:AsyncChat.record_history", Use.TOOLS, chats.record_history, "proxy"),
    Hook(REST, "chats:_BaseChat.record_history", Use.TOOLS, chats.record_history, "patch"),
    # `chats.py` also uses a chat's `_modules`, `_curated_history` and `_comprehensive_history`.
    *(Hook(REST, f"models:Models.{name}", Use.OPTIONAL) for name in chats.SENDERS),
    Hook(REST, "_mcp_utils:mcp_to_gemini_tool", Use.OPTIONAL),
    Hook(HTTP, f"{_API}._httpx_client", Use.ATTRIBUTE, http_client.guarded, "proxy"),
    Hook(HTTP, f"{_API}._async_httpx_client", Use.ATTRIBUTE, http_client.guarded_async, "proxy"),
    # A client that has used interactions keeps its HTTP clients here, so `install` patches these.
    Hook(HTTP, f"{_CONFIGURATION}.client", Use.ATTRIBUTE, http_client.guarded, "patch"),
    Hook(HTTP, f"{_CONFIGURATION}.async_client", Use.ATTRIBUTE, http_client.guarded_async, "patch"),
    *(
        Hook(
            HTTP, f"{_INTERACTIONS.format(kind)}.{method}", Use.TOOLS, interactions.call_with_steps
        )
        for kind in ("", "Async")
        for method in ("create", "get")
    ),
    Hook(HTTP, "_gaos.errors:GenAiDefaultError"),
    Hook(HTTP, "_gaos.lib.compat_errors:wrap_sdk_error"),
    *(
        Hook(HTTP, f"client:{client}.{resource}", Use.ENTRANCE)
        for client in ("Client", "AsyncClient")
        for resource in ("interactions", "agents", "triggers", *_GENERATED_CLIENT)
    ),
    # For whoever held such a resource before `install`, from 2.9 on and before.
    Hook(HTTP, "_gaos.basesdk:BaseSDK._build_request", Use.ENTRANCE, way="patch"),
    Hook(HTTP, "_gaos.basesdk:AsyncBaseSDK._build_request_async", Use.ENTRANCE, way="patch"),
    Hook(HTTP, "_interactions._base_client:BaseClient._build_request", Use.ENTRANCE, way="patch"),
    Hook(WEBSOCKET, f"{_API}._websocket_ssl_ctx", Use.ATTRIBUTE, websocket.guarded_options),
    Hook(WEBSOCKET, "client:AsyncClient.live", Use.ENTRANCE),
    Hook(WEBSOCKET, f"{_API}._websocket_base_url", Use.ENTRANCE, way="patch"),
)


def hooks(way: str, *uses: Use) -> list[Hook]:
    """The hooks with one of `uses` that `way`, which is "proxy" or "patch", needs."""
    return [hook for hook in HOOKS if way in hook.way and hook.use in uses]


def _own_class(module: Any, name: str) -> Any:
    """The SDK's own class, even if a mock has taken its name."""
    named = getattr(module, name, None)
    candidates = [named] if type(named) is type else []
    candidates += reversed(object.__subclasses__())
    place = module.__name__, name
    return next((each for each in candidates if (each.__module__, each.__name__) == place), named)


if TYPE_CHECKING:
    from google.genai._api_client import BaseApiClient
    from google.genai.client import AsyncClient, Client
else:
    Client = Hook(REST, "client:Client.__init__").owner
    AsyncClient = Hook(REST, "client:AsyncClient.__init__").owner
    BaseApiClient = Hook(REST, f"{_API}.__init__").owner
