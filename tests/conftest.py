import logging
import os
from pathlib import Path

import pytest
import structlog
from hypothesis import HealthCheck, settings

from safetools import _log
from safetools._lru import Lru
from safetools.testing import FakeGemini

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def gemini():
    with FakeGemini() as fake:
        yield fake


@pytest.fixture(scope="session")
def shared():
    """The folder of real schemas and recorded traffic, which is not part of the repository."""
    folder = os.environ.get("SAFETOOLS_SHARED")
    if not folder or not Path(folder, "corpus").is_dir():
        pytest.skip("SAFETOOLS_SHARED is not set")
    return Path(folder)


@pytest.fixture
def logs(monkeypatch):
    monkeypatch.setattr(_log, "_logged", Lru(100_000))
    with structlog.testing.capture_logs() as captured:
        yield captured
    structlog.reset_defaults()  # `capture_logs` leaves structlog configured


@pytest.fixture(autouse=True, scope="session")
def _quiet_sdk():
    logging.getLogger("google_genai").setLevel(logging.ERROR)
