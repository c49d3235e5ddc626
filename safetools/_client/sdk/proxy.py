"""Applies the hooks for `GuardedClient`, through a proxy of the SDK's API client.

The proxy stands in for `BaseApiClient`. Chats, automatic function calling and MCP sit above it,
and so see original names for free.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar

import wrapt
from google.genai import models

from safetools._base.errors import UnsupportedSDKError
from safetools._client.sdk.hooks import AsyncClient, Client, Exit, Hook, Use, hooks
from safetools._client.sdk.http_client import bare
from safetools._guard.guard import Guard

C = TypeVar("C", bound=type)
Require = Callable[[Exit], None]  # raises if the guard cannot see what leaves by an exit


class GuardedApiClient(wrapt.BaseObjectProxy):  # type: ignore[type-arg]
    """An API client with `guard` on each exit. It gets its members from the table of hooks.

    `owner` is kept alive, since it closes the connections when it is collected.
    """

    def __init__(self, wrapped: Any, guard: Guard, owner: object = None) -> None:
        super().__init__(wrapped)
        self._self_guard = guard
        self._self_owner = owner
        self._self_http_clients: dict[str, Any] = {}

    def __copy__(self) -> "GuardedApiClient":
        return GuardedApiClient(self.__wrapped__, self._self_guard, self._self_owner)


def _caller(hook: Hook) -> Any:
    """A method that runs the SDK's, or a tracer's or mock of it, with the proxy as `self`."""
    name = hook.name

    def method(proxy: Any, *args: Any, **kwargs: Any) -> Any:
        owner = type(proxy.__wrapped__)
        member = next(vars(each)[name] for each in owner.__mro__ if name in vars(each))
        is_method = hasattr(type(member), "__get__")  # a mock is none
        return (member.__get__(proxy, owner) if is_method else member)(*args, **kwargs)

    async def async_method(proxy: Any, *args: Any, **kwargs: Any) -> Any:
        return await method(proxy, *args, **kwargs)

    return async_method if hook.name.startswith("async") else method


def _method(hook: Hook) -> Any:
    name, wrap = hook.name, hook.wrap

    def method(proxy: Any, *args: Any, **kwargs: Any) -> Any:
        assert wrap
        return wrap(proxy._self_guard, getattr(proxy.__wrapped__, name), *args, **kwargs)

    return method


def _attribute(hook: Hook) -> Any:
    def read(proxy: Any) -> Any:
        assert hook.wrap
        value = getattr(proxy.__wrapped__, hook.name)
        if hook.exit is not Exit.HTTP:
            return hook.wrap(value, proxy._self_guard)
        if value is None:
            return _refuse_mtls(proxy._self_guard)
        known = proxy._self_http_clients.get(hook.name)  # pydantic-ai compares them with `is`
        if bare(known) is not value:
            known = proxy._self_http_clients[hook.name] = hook.wrap(bare(value), proxy._self_guard)
            known._self_owners = proxy.__wrapped__, proxy._self_owner
        return known

    return property(read, lambda proxy, value: setattr(proxy.__wrapped__, hook.name, bare(value)))


def _refuse_mtls(guard: Guard) -> None:
    with guard.logging_errors_if_observing():
        raise UnsupportedSDKError(
            "with mTLS, google-genai sends interactions, agents and triggers through an "
            "HTTP client of its own making, which the guard cannot see; pass your own in "
            "http_options.httpx_client and http_options.httpx_async_client"
        )


_MEMBERS = {Use.CALLER: _caller, Use.METHOD: _method, Use.ATTRIBUTE: _attribute}
for _hook in hooks("proxy", *_MEMBERS):
    setattr(GuardedApiClient, _hook.name, _MEMBERS[_hook.use](_hook))


def enter(hook: Hook, require: Require, read: Callable[[], Any]) -> Any:
    """What `read` gives for an entrance, such as `client.interactions`, once its exit is probed."""
    require(hook.exit)
    resource = read()
    # The websocket of an interaction has no entrance of its own.
    if hook.name == "interactions" and inspect.ismethod(getattr(resource, "connect", None)):
        try:
            require(Exit.WEBSOCKET)
        except UnsupportedSDKError:
            resource.connect = lambda *args, **kwargs: require(Exit.WEBSOCKET)
    return resource


def _taking_any_tool(resource: Any) -> Any:
    """A resource such as `client.models`, with the hooks on its methods that take tools."""
    kind: type = type(resource)
    if (subclass := _with_tool_methods(kind)) and guard_of(resource):
        resource.__class__ = subclass
    return resource


@functools.lru_cache(maxsize=256)  # each mock has a class of its own
def _with_tool_methods(owner: type) -> type | None:
    own = [hook for hook in hooks("proxy", Use.TOOLS) if hook.is_member_of(owner)]
    methods = {hook.name: _ToolMethod(hook) for hook in own if hasattr(owner, hook.name)}
    return type(owner.__name__, (owner,), methods) if methods else None


class _ToolMethod:
    """A method that takes tools. It wraps what the SDK's class has, be that a tracer or a mock."""

    def __init__(self, hook: Hook) -> None:
        self._wrap: Any = hook.wrap

    def __set_name__(self, subclass: type, name: str) -> None:
        self._subclass, self._name = subclass, name

    def __get__(self, resource: Any, subclass: type) -> Any:
        if resource is None:
            return getattr(self._subclass.__base__, self._name)

        def call(method: Any, instance: object, args: Any, kwargs: Any) -> Any:
            return _taking_any_tool(self._wrap(guard_of(resource), method, *args, **kwargs))

        own = getattr(super(self._subclass, resource), self._name)
        return wrapt.FunctionWrapper(own, call)


def _with_entrances(cls: C) -> C:
    def entrance(hook: Hook) -> property:
        name = hook.name

        def resource(client: Any) -> Any:
            own = getattr(super(cls, client), name)
            if name == "interactions" and _with_tool_methods(own.__class__):
                # `guard_of` reads this, which an older SDK does not keep.
                vars(own).setdefault("_api_client", client._api_client)
            return _taking_any_tool(own)

        def probed(client: Any) -> Any:
            return enter(hook, client._require, lambda: resource(client))

        read = probed if hook.use is Use.ENTRANCE else resource
        return property(read, doc=getattr(cls, name).__doc__)

    for hook in hooks("proxy", Use.ENTRANCE, Use.RESOURCE):
        if hook.owner is cls.__base__ and hasattr(cls, hook.name):
            setattr(cls, hook.name, entrance(hook))
    return cls


@_with_entrances
class _AsyncClient(AsyncClient):
    """The `.aio` of a `ProxiedClient`."""

    def __del__(self) -> None:
        """Close nothing, as in `ProxiedClient`. Before 3.0 the SDK would close the async pool."""


@_with_entrances
class ProxiedClient(Client):
    """A client that sends through `guard`, on its own connections or on those of `existing`.

    With no guard it is a plain client.
    """

    def __init__(
        self,
        guard: Guard | None,
        existing: Client | None,
        arguments: dict[str, Any],
        require: Require = lambda exit: None,
    ) -> None:
        self._guard = guard
        self._existing = existing
        self._require = require
        super().__init__(**arguments)
        aio: Any = self.aio
        aio._require = require
        aio.__class__ = _AsyncClient

    def _get_api_client(self, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        existing = self._existing
        api_client = existing._api_client if existing else Client._get_api_client(*args, **kwargs)
        return GuardedApiClient(api_client, self._guard, existing) if self._guard else api_client

    def __enter__(self) -> Self:
        super().__enter__()
        return self

    def __del__(self) -> None:
        """Close nothing. The pool may be borrowed, or in use by a chat, and the API client closes
        it when that is collected."""


def guard_of(holder: Any) -> Guard | None:
    """The guard of a `GuardedClient`, of its `.aio`, or of a resource or a chat of theirs."""
    api_client: Any = getattr(getattr(holder, "_modules", holder), "_api_client", None)
    return api_client._self_guard if type(api_client) is GuardedApiClient else None


def own_api_client(client: Client) -> Any:
    """The SDK's API client behind `client`, without any proxy."""
    api_client: Any = client._api_client
    return api_client.__wrapped__ if type(api_client) is GuardedApiClient else api_client


def models_of(client: Client, guard: Guard) -> models.Models:
    """`client.models`, with `guard` in place of any guard that the client has."""
    guarded: Any = GuardedApiClient(own_api_client(client), guard)
    return models.Models(guarded)
