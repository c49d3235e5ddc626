"""What the guard does when the SDK changes under it."""

import compileall
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest
from google import genai
from google.genai import _api_client, live, models

from safetools import GuardedClient, UnsupportedSDKError, install
from safetools._client.sdk import probe

from support import (
    HAS_INTERACTIONS,
    ROOT,
    ask,
    events,
    httpx,
    needs_interactions,
    obj,
    python,
    tool,
)

SEND = tool(obj("from"), "send")


@pytest.fixture(autouse=True)
def _probe_again():
    probe._faults.clear()
    yield
    probe._faults.clear()


def past_the_proxy(owner, name):
    """As if the SDK had begun to hand this resource the bare API client."""

    def change(patch):
        target = owner or pytest.importorskip("google.genai._gaos.google_genai")
        original = getattr(target, name)

        def changed(*args, **kwargs):
            return original(*(getattr(each, "__wrapped__", each) for each in args), **kwargs)

        patch.setattr(target, name, changed)

    return change


CHANGES = {
    "no factory": ("models", lambda patch: patch.delattr(genai.Client, "_get_api_client")),
    "no method": (
        "models",
        lambda patch: patch.delattr(_api_client.BaseApiClient, "request_streamed"),
    ),
    "models": ("models", past_the_proxy(models.Models, "__init__")),
    "async models": ("models", past_the_proxy(models.AsyncModels, "__init__")),
    "live": ("live", past_the_proxy(live.AsyncLive, "__init__")),
    "interactions": ("interactions", past_the_proxy(None, "build_google_genai_client")),
    "async interactions": ("interactions", past_the_proxy(None, "build_google_genai_async_client")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_an_exit_that_sends_past_the_guard_is_refused_on_first_use(monkeypatch, name):
    resource, change = CHANGES[name]
    change(monkeypatch)
    made = None
    with pytest.raises(UnsupportedSDKError, match=r"1\.65 to 3\.12 is known to work"):
        made = GuardedClient(api_key="k")
        getattr(made.aio, resource)
    assert (made is None) == (resource == "models")


def renamed(name):
    return rf"\b{name}\b", f"{name}_2"


# A change of the SDK's source, and the exits that it must close. The others must still work.
EDITS = {
    "segments": (renamed("segments"), "rest"),
    "async_segments": (renamed("async_segments"), "rest"),
    "response_stream": (renamed("response_stream"), "rest"),
    "a tuple": ((r"\[(\w*response\.text)\]", r"(\1,)"), ""),
    "ReplayApiClient": (renamed("ReplayApiClient"), ""),
    "HttpRequest": (renamed("HttpRequest"), ""),
    "_websocket_ssl_ctx": (renamed("_websocket_ssl_ctx"), "live, socket"),
    "a stream read past the hook": (
        (r"session_response\.segments\(\)", "HttpResponse.segments(session_response)"),
        "rest",
    ),
    "events read past the hook": (
        (r"response\.iter_bytes\(\):", "type(response).iter_bytes(response):"),
        "interactions, socket",
    ),
}


@pytest.fixture(scope="module")
def sdk_copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdk") / "google/genai"
    shutil.copytree(Path(genai.__file__).parent, folder, ignore=shutil.ignore_patterns("tests"))
    compileall.compile_dir(folder, quiet=2)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", EDITS)
def test_a_changed_sdk_gives_the_right_keys_or_closes_that_exit_alone(sdk_copy, monkeypatch, name):
    (pattern, replacement), closed = EDITS[name]
    if "interactions" in closed and not HAS_INTERACTIONS:
        pytest.skip("refused on this google-genai")
    sources = {file: file.read_text("utf-8") for file in sdk_copy.rglob("*.py")}
    edited = {file: text for file, text in sources.items() if re.search(pattern, text)}
    assert edited
    monkeypatch.setenv("PYTHONPATH", str(sdk_copy.parents[1]))
    try:
        for file, text in edited.items():
            file.write_text(re.sub(pattern, replacement, text), "utf-8")
        done = python(ROOT / "tests/every_exit.py")
    finally:
        for file, text in edited.items():
            file.write_text(text, "utf-8")
    assert done.returncode == 0, done.stderr
    location, results = json.loads(done.stdout)
    assert Path(location).parent == sdk_copy
    for way, exit, result in results:
        is_closed = closed == "rest" or exit in closed
        is_closed |= exit == "interactions" and not HAS_INTERACTIONS
        assert result == ("UnsupportedSDKError" if is_closed else "from"), (way, exit)


@pytest.mark.parametrize("way", ["client", "install"])
def test_a_probe_that_fails_a_plain_client_too_stops_nothing(gemini, logs, monkeypatch, way):
    build = httpx.Client.build_request

    def refusing_the_probe(self, *args, **kwargs):
        if (request := build(self, *args, **kwargs)).url.port == 0:
            raise httpx.InvalidURL("no such port")
        return request

    monkeypatch.setattr(httpx.Client, "build_request", refusing_the_probe)
    if way == "install":
        install(auto_rename=True)
    client = gemini.client() if way == "install" else gemini.guarded(auto_rename=True)
    assert not HAS_INTERACTIONS or client.interactions
    assert ask(client, SEND).function_calls[0].args == {"from": "example"}
    assert [event["cause"] for event in events(logs, "probe_failed")] == [
        "raised InvalidURL: no such port"
    ]


def test_a_sound_probe_leaves_no_log_record(caplog):
    caplog.set_level("INFO")
    client = GuardedClient(api_key="k")
    assert client.aio.live and (not HAS_INTERACTIONS or client.interactions)
    assert (caplog.messages, set(probe._faults.values())) == ([], {None})


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_in_an_unknown_form_is_never_handed_on(gemini, stream):
    models = gemini.guarded(auto_rename=True).models
    send = models.generate_content_stream if stream else models.generate_content
    answer = mock.Mock(["response_stream"], response_stream='{"from_": 1}')
    with (
        mock.patch.object(_api_client.BaseApiClient, "_request", return_value=answer),
        pytest.raises(UnsupportedSDKError, match="cannot read"),
    ):
        list(send(model="m", contents="go"))


@pytest.mark.skipif(HAS_INTERACTIONS, reason="about google-genai before 2.9")
@pytest.mark.filterwarnings("ignore:.*experimental")
def test_old_interactions_are_refused_even_to_whoever_holds_them(gemini):
    client = gemini.client()
    held = client.interactions
    with pytest.raises(UnsupportedSDKError, match=r"2\.9 or later"):
        gemini.guarded().interactions  # noqa: B018
    with install():
        with pytest.raises(UnsupportedSDKError):
            held.create(model="m", input="go")
        client.close()
    assert gemini.requests == []


def test_a_mocked_sdk_is_no_false_alarm(monkeypatch):
    monkeypatch.setattr(models.Models, "generate_content", lambda *args, **kwargs: "mocked")
    assert GuardedClient(api_key="k").models.generate_content() == "mocked"


@needs_interactions
def test_the_probe_opens_no_socket_and_interactions_are_tried_on_first_use():
    done = python(
        "-W",
        "error::ResourceWarning",
        "-c",
        """
import sys
from google import genai
by_the_sdk = set(sys.modules)
from safetools import GuardedClient, UnsupportedSDKError
sys.addaudithook(lambda event, args: event.startswith("socket.") and print(event))
client = GuardedClient(api_key="k")
assert "google.genai._gaos.google_genai" not in sys.modules.keys() - by_the_sdk
from google.genai._gaos import google_genai as sdk
build = sdk.build_google_genai_client
sdk.build_google_genai_client = lambda api_client: build(api_client.__wrapped__)
for api in (client, client.aio):
    try:
        api.interactions
    except UnsupportedSDKError:
        print("refused")
""",
    )
    assert (done.stdout, done.stderr) == ("refused\nrefused\n", "")


@needs_interactions
def test_with_async_mtls_interactions_are_refused_rather_than_unguarded(gemini):
    plain = gemini.client()
    plain._api_client._async_httpx_client = None  # as the SDK leaves it
    with pytest.raises(UnsupportedSDKError, match="mTLS"):
        GuardedClient(plain).aio.interactions  # noqa: B018


def test_a_replaced_http_client_is_guarded_and_stays_the_same_object(gemini):
    api_client, other = gemini.guarded()._api_client, gemini.client()._api_client
    before = api_client._async_httpx_client
    api_client._async_httpx_client = other._async_httpx_client
    assert api_client._async_httpx_client is api_client._async_httpx_client is not before
    assert api_client._async_httpx_client.__wrapped__ is other._async_httpx_client


@pytest.mark.parametrize("name", ["vertexai", "_verify_response", "location"])
def test_a_patched_attribute_reaches_the_wrapped_client_and_is_restored(gemini, name):
    plain = gemini.client()
    guarded, before = GuardedClient(plain)._api_client, getattr(plain._api_client, name)
    with mock.patch.object(guarded, name, mock.sentinel.patched):
        assert getattr(guarded, name) is getattr(plain._api_client, name) is mock.sentinel.patched
    assert getattr(guarded, name) == getattr(plain._api_client, name) == before
