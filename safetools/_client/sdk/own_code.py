"""Tells the SDK's own functions from the tracers and the mocks that may wrap them."""

import inspect
from typing import Any

KNOWN_TO_WORK = "google-genai 1.65 to 3.12 is known to work, and interactions need 2.9 or later"


def sdks_own(function: Any) -> Any:
    """The SDK's function beneath any wrappers, or `None` if a mock hides it."""
    function = inspect.unwrap(function)
    is_own = inspect.isfunction(function) and is_in_the_sdk(function)
    return function if is_own and not hasattr(function, "mock_calls") else None


def is_in_the_sdk(definition: object) -> bool:
    return str(definition.__module__).startswith("google.genai.")
