import asyncio
import contextlib
import functools
import gc
import json
import logging
import os
import sys
import weakref
from pathlib import Path
from unittest import mock

import pytest
import structlog
import wrapt
from google.genai._api_client import BaseApiClient
from hypothesis import HealthCheck, settings

from safetools import UnsupportedSDKError, install
from safetools._base import log
from safetools._base.lru import Lru
from safetools._client import installation
from safetools.testing import FakeGemini

from support import HAS_INTERACTIONS, YAML, obj, tool

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Or each of a hundred child processes would compile the library anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

_NO_TELEMETRY = {
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
}


@wrapt.when_imported("google.genai._gaos.utils.serializers")
def _reuse_the_sdks_models(serializers):
    """It builds the same pydantic model for each event, which would be most of a test's time."""
    create, models = serializers.create_model, {}

    def create_once(name, **fields):
        key = name, repr(fields)
        if key not in models:
            models[key] = create(name, **fields)
        return models[key]

    serializers.create_model = create_once


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    return 0 if config.option.markexpr == "live" else None  # they share one budget of requests


def pytest_terminal_summary(terminalreporter):
    """End a live run with its table, or with the one reason why there is none."""
    reports = [each for kind in ("passed", "failed") for each in terminalreporter.getreports(kind)]
    reports.sort(key=lambda report: report.start)
    rows = [row for each in reports for key, row in each.user_properties if key == "claim"]
    if rows:
        terminalreporter.write_line(
            "\n| Claim | Model | Back end | Plain | Guarded |\n|" + "---|" * 5
        )
    for row in rows:
        terminalreporter.write_line(f"| {' | '.join(row)} |")
    skipped = (
        each for each in terminalreporter.getreports("skipped") if "test_on_gemini" in each.nodeid
    )
    for reason in {each.longrepr[2].removeprefix("Skipped: ") for each in skipped}:
        terminalreporter.write_line(reason)


def pytest_collection_finish():
    gc.freeze()  # the SDK's classes would otherwise be walked in every full collection


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On a google-genai whose interactions the guard refuses, a test ends where it needs them."""
    try:
        return (yield)
    except UnsupportedSDKError as error:
        if HAS_INTERACTIONS or "for interactions" not in str(error):
            raise
        pytest.skip("interactions are refused on this google-genai")


@pytest.fixture
def gemini():
    with FakeGemini() as fake:
        yield fake


class _GuardsByInstalling(FakeGemini):
    """`guarded` gives a plain client under `install`. The latest settings hold for all of them."""

    installation = None
    is_client_first = False
    clients = ()

    def guarded(self, **arguments):
        connection = {
            key: arguments.pop(key) for key in {"vertexai", "http_options"} & {*arguments}
        }
        if self.installation:
            self.installation.uninstall()
        if not self.is_client_first:
            self.installation = install(**arguments)
        client = self.client(**connection)
        self.clients = (
            *self.clients,
            client,
        )  # a plain client closes its pool when it is collected
        if self.is_client_first:
            # They now hold an HTTP client.
            assert not HAS_INTERACTIONS or (client.interactions and client.aio.interactions)
            self.installation = install(**arguments)
        return client


@pytest.fixture(params=["client", "install-first", "install-later"])
def either_way(request):
    """A `FakeGemini` whose `guarded` takes each way in to the guard."""
    with FakeGemini() if request.param == "client" else _GuardsByInstalling() as fake:
        fake.is_client_first = request.param == "install-later"
        yield fake


@pytest.fixture(autouse=True)
def _uninstall():
    yield
    if installation._current:
        installation._current.uninstall()


@pytest.fixture(autouse=True)
def _close_clients():
    """Close both halves of each client. One that is collected open starts a task in any loop."""
    clients, make = weakref.WeakSet(), BaseApiClient.__init__

    @functools.wraps(make)
    def remember(client, *arguments, **keywords):
        make(client, *arguments, **keywords)
        clients.add(client)

    async def close():
        for client in list(clients):
            client.close()
            with contextlib.suppress(RuntimeError):  # an old SDK keeps the pool of an ended loop
                await client.aclose()

    with mock.patch.object(BaseApiClient, "__init__", remember):
        yield
    if clients:
        asyncio.run(close())


@pytest.fixture
def environment(gemini, monkeypatch):
    """Points the clients that other code makes at `gemini`."""
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)
    for name, value in {**gemini.environ, **_NO_TELEMETRY}.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A working directory with a `pyproject.toml`, a bad tool file and a good one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path[:])
    Path("pyproject.toml").write_text("[project]")
    Path("bad.yaml").write_text(YAML)
    Path("good.json").write_text(json.dumps(tool(obj("to"), "send")))


@pytest.fixture(scope="session")
def shared():
    """The folder of real schemas and recorded traffic, which is not part of the repository."""
    folder = os.environ.get("SAFETOOLS_SHARED")
    if not folder or not Path(folder, "corpus").is_dir():
        pytest.skip("SAFETOOLS_SHARED is not set")
    return Path(folder)


@pytest.fixture
def logs(monkeypatch):
    monkeypatch.setattr(log, "_logged", Lru(100_000))
    with structlog.testing.capture_logs() as captured:
        yield captured
    structlog.reset_defaults()  # `capture_logs` leaves structlog configured


@pytest.fixture(autouse=True, scope="session")
def _quiet_sdk():
    logging.getLogger("google_genai").setLevel(logging.ERROR)
