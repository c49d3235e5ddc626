"""`install` as a change to the process. `test_paths.py` and others send requests through it."""

import concurrent.futures
import contextlib
import functools
import os
from unittest import mock

import pytest
import wrapt
from google import genai
from google.genai import models
from google.genai._api_client import BaseApiClient
from google.genai._replay_api_client import ReplayApiClient

from safetools import (
    AlreadyInstalledError,
    GuardedClient,
    Policy,
    SchemaNameError,
    UnsupportedSDKError,
    install,
    is_guarded,
)
from safetools._client.sdk import probe

from support import (
    HAS_INTERACTIONS,
    ask,
    config,
    needs_interactions,
    obj,
    python,
    sync,
    tool,
    typed_tool,
)

SEND = tool(obj("from"), "send")
FUNCTION = {"type": "function", **typed_tool(obj("from"), "send")}
PATCHED = [BaseApiClient, ReplayApiClient, genai.Client, genai.client.AsyncClient]
if HAS_INTERACTIONS:
    from google.genai._gaos.basesdk import AsyncBaseSDK, BaseSDK
    from google.genai._gaos.interactions import Interactions
    from google.genai._gaos.sdkconfiguration import SDKConfiguration

    PATCHED += [SDKConfiguration, BaseSDK, AsyncBaseSDK]
else:
    from google.genai._interactions.resources import InteractionsResource as Interactions


@pytest.fixture(autouse=True)
def _start_afresh():
    probe._faults.clear()
    yield
    probe._faults.clear()


def the_sdk():
    return [dict(vars(each)) for each in PATCHED]


async def names_sent(gemini, client):
    """The property that each of the three exits sends."""
    ask(client, SEND)
    names = gemini.property_names()
    client.interactions.create(model="m", input="go", tools=[FUNCTION])
    names += gemini.property_names()
    async with client.aio.live.connect(model="m", config=config(SEND)):
        return names + gemini.property_names()


@sync
async def test_after_uninstall_the_sdk_is_as_it_was(gemini):
    before, earlier = the_sdk(), gemini.client()
    with install(auto_rename=True):
        later = gemini.client()
        for client in (earlier, later):
            assert is_guarded(client) and is_guarded(client.aio)
            assert await names_sent(gemini, client) == ["from_"] * 3
    assert the_sdk() == before
    for client in (earlier, later):
        assert not is_guarded(client) and not is_guarded(client.aio)
        assert await names_sent(gemini, client) == ["from"] * 3


def test_tools_are_linted_before_anything_is_patched():
    before = the_sdk()
    with pytest.raises(SchemaNameError):
        install(tools=[SEND])
    with pytest.raises(TypeError, match="api_key"):
        install(api_key="k")
    assert the_sdk() == before


def test_the_toolbox_translates_and_answers(gemini):
    toolbox = install(tools=[SEND], auto_rename=True).toolbox
    toolbox.handler("send")(lambda args: args["from"])
    client = gemini.client()
    (part,) = toolbox.respond(ask(client, tools=toolbox.tools).function_calls)
    assert part.function_response.response == {"output": "example"}


def test_a_second_install_is_the_first_or_says_where_that_was_made():
    first = install(auto_rename=True, tools=[SEND])
    assert install(policy=Policy(auto_rename=True), tools=SEND) is first
    with pytest.raises(AlreadyInstalledError, match=r"test_install\.py:\d+, .* for case, tools"):
        install(auto_rename=True, case="camel")
    first.uninstall()
    second = install(case="camel")
    first.uninstall()
    assert install(case="camel") is second


def test_a_block_leaves_an_earlier_installation_in_place(gemini):
    install()
    with install():
        pass
    assert is_guarded(gemini.client())


def test_a_bare_install_inside_a_block_stays_and_an_inner_block_does_not(gemini):
    with install():
        with install():
            pass
        assert is_guarded(gemini.client())
    assert not is_guarded(gemini.client())
    with install():
        install()
    assert is_guarded(gemini.client())


@pytest.mark.parametrize(
    "name", ["client.Client", "client.AsyncClient", "client.Models", "_api_client.BaseApiClient"]
)
def test_safetools_may_be_imported_and_installed_while_a_class_is_mocked(environment, name):
    done = python(
        "-c",
        f"""
from unittest import mock
from google import genai
with mock.patch("google.genai.{name}") as mocked:
    import safetools
    safetools.install(auto_rename=True)
client = genai.Client()
response = client.models.generate_content(model="m", contents="go", config={config(SEND)})
print(mocked.mock_calls, response.function_calls[0].args, safetools.is_guarded(client))
""",
    )
    assert (done.stdout, done.stderr) == ("[] {'from': 'example'} True\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("api", ["client", "client.aio"])
@pytest.mark.parametrize("is_broken", [False, True])
@needs_interactions
def test_interactions_are_patched_and_probed_on_first_use(gemini, environment, api, is_broken):
    done = python(
        "-c",
        f"""
import asyncio, sys, safetools
from google import genai
client = genai.Client()
by_the_sdk = {{name for name in sys.modules if name.startswith("google.")}}
safetools.install()
assert not {{"google.genai._gaos", "safetools._toolbox"}} & sys.modules.keys() - by_the_sdk
if {is_broken}:
    from google.genai._gaos.sdkconfiguration import SDKConfiguration
    SDKConfiguration.__getattribute__ = lambda self, name: (
        vars(self)[name] if name.endswith("client") else object.__getattribute__(self, name)
    )
for _ in range(2):
    try:
        asyncio.run({api}.interactions.create(model="m", input="go", tools=[{FUNCTION}]))
    except safetools.SafetoolsError as error:
        print(type(error).__name__)
""",
    )
    assert done.stdout.split() == ["UnsupportedSDKError" if is_broken else "SchemaNameError"] * 2
    assert not gemini.requests


@pytest.mark.parametrize("is_borrowed", [False, True])
@sync
async def test_a_guarded_client_keeps_its_policy_and_is_guarded_once(gemini, is_borrowed):
    install(case="camel")
    policy = {"rename": {"from": "sent_by"}}
    client = GuardedClient(gemini.client(), **policy) if is_borrowed else gemini.guarded(**policy)
    assert await names_sent(gemini, client) == ["sent_by"] * 3
    assert ask(client, SEND).function_calls[0].args == {"from": "example"}


def test_a_guarded_client_is_guarded_with_no_install(gemini):
    assert is_guarded(gemini.guarded()) and is_guarded(gemini.guarded().aio)
    with pytest.raises(TypeError, match=r"genai\.Client"):
        is_guarded("gemini-3.8-flash")


@pytest.mark.parametrize("with_wrapt", [False, True])
def test_uninstall_spares_a_patch_that_came_since(gemini, monkeypatch, with_wrapt):
    monkeypatch.setattr(BaseApiClient, "_request", BaseApiClient._request)
    installation, seen = install(), []
    if with_wrapt:
        wrapt.wrap_function_wrapper(
            BaseApiClient, "_request", lambda f, _, args, kw: seen.append(1) or f(*args, **kw)
        )
    else:
        inner = BaseApiClient._request
        BaseApiClient._request = lambda *args, **kw: seen.append(1) or inner(*args, **kw)
    assert is_guarded(gemini.client())
    installation.uninstall()
    ask(gemini.client(), SEND)
    assert (seen, gemini.property_names()) == ([1], ["from"])


def test_a_patch_that_another_has_undone_is_noticed_and_put_back(gemini):
    with mock.patch.object(BaseApiClient, "_request", BaseApiClient._request):
        install()
    assert not is_guarded(gemini.client())
    install()
    with pytest.raises(SchemaNameError):
        ask(gemini.client(), SEND)


def test_it_fails_closed_and_leaves_nothing_patched(monkeypatch):
    def past_the_hook(self, *arguments):
        response = self._request_once(self._build_request(*arguments))
        return genai.types.HttpResponse(headers=response.headers, body=response.response_stream[0])

    past_the_hook.__module__ = BaseApiClient.__module__  # or it would be taken for a mock
    monkeypatch.setattr(BaseApiClient, "request", past_the_hook)
    before = the_sdk()
    with pytest.raises(UnsupportedSDKError):
        install()
    assert the_sdk() == before


WAYS_IN = pytest.mark.parametrize("start", [install, functools.partial(GuardedClient, api_key="k")])


@WAYS_IN
@pytest.mark.parametrize("autospec", [None, True])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (models.Models, "generate_content"),
        (models.Models, "_generate_content"),
        (models.AsyncModels, "generate_content_stream"),
        (genai.live.AsyncLive, "connect"),
        (Interactions, "create"),
        (BaseApiClient, "request"),
        (BaseApiClient, "_request"),
        (BaseApiClient, "_request_once"),
        (genai.live.AsyncSession, "_receive"),
    ],
)
def test_start_up_never_calls_a_mock(start, owner, name, autospec):
    with mock.patch.object(owner, name, autospec=autospec) as mocked:
        made = start()
        client = made if isinstance(made, genai.Client) else genai.Client(api_key="k")
        assert client.aio.live and (not HAS_INTERACTIONS or client.interactions)
        getattr(made, "uninstall", lambda: None)()
    assert mocked.call_count == 0


@pytest.mark.parametrize("start", [install, GuardedClient])
@pytest.mark.parametrize(
    "stand_in", [mock.MagicMock(), GuardedClient, functools.partial(GuardedClient, case="camel")]
)
def test_the_name_genai_client_may_be_bound_to_anything(gemini, start, stand_in):
    client = gemini.client()
    with mock.patch("google.genai.Client", stand_in):
        if start is install:
            install(auto_rename=True)
        else:
            client = GuardedClient(client, auto_rename=True)
        assert ask(client, SEND).function_calls[0].args == {"from": "example"}


def test_threads_that_install_at_once_share_one_installation():
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: install(auto_rename=True), range(8)))) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_guarded(gemini):
    install(auto_rename=True)
    if not (child := os.fork()):
        with contextlib.ExitStack() as stack:
            stack.callback(os._exit, 0)
            ask(gemini.client(), SEND)
    os.waitpid(child, 0)
    assert gemini.property_names() == ["from_"]


def test_nothing_is_patched_unless_it_is_asked_for_and_install_opens_no_socket():
    done = python(
        "-c",
        f"""
import sys
from google.genai._api_client import BaseApiClient
before = dict(vars(BaseApiClient))
from safetools import GuardedClient, install
GuardedClient(api_key="k")
assert vars(BaseApiClient) == before
sys.addaudithook(lambda event, args: event.startswith("socket.") and print(event))
install()
from google import genai
client = genai.Client(api_key="k")
assert client.aio.live and (not {HAS_INTERACTIONS} or client.interactions)
""",
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
