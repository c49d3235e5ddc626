"""A drop-in google-genai client that keeps Gemini's function calls from getting lost."""

import importlib
from typing import TYPE_CHECKING

from safetools._base.errors import (
    AlreadyInstalledError,
    AsyncHandlerError,
    MalformedCallError,
    NoHandlerError,
    SafetoolsError,
    SchemaError,
    SchemaNameError,
    ToolError,
    ToolFileError,
    TranslationError,
    UnknownToolError,
    UnsupportedSDKError,
)
from safetools._base.findings import Finding
from safetools._base.names import RESERVED
from safetools._base.policy import Policy
from safetools._base.turn import Turn
from safetools._check.rename.translate import Plan
from safetools._check.sets import assert_clean, lint, plan

__version__ = "0.6.0"
__all__ = [
    "RESERVED",
    "AlreadyInstalledError",
    "AsyncHandlerError",
    "Diagnosis",
    "Finding",
    "GuardedClient",
    "Installation",
    "MalformedCallError",
    "NoHandlerError",
    "Plan",
    "Policy",
    "SafetoolsError",
    "SchemaError",
    "SchemaNameError",
    "ToolError",
    "ToolFileError",
    "Toolbox",
    "TranslationError",
    "Trial",
    "Turn",
    "UnknownToolError",
    "UnsupportedSDKError",
    "assert_clean",
    "bisect",
    "install",
    "is_guarded",
    "lint",
    "plan",
]

# A pickle names these as `safetools.X`, so that one in a queue outlives a move of their modules.
for _name in ("Finding", *(name for name in __all__ if name.endswith("Error"))):
    globals()[_name].__module__ = __name__

# These load the SDK, which takes most of a second and which the lint does not need.
_ON_FIRST_USE = {
    "Diagnosis": "_bisect.diagnosis",
    "Trial": "_bisect.diagnosis",
    "bisect": "_bisect.experiment",
    "GuardedClient": "_client.guarded",
    "Installation": "_client.installation",
    "install": "_client.installation",
    "is_guarded": "_client.installation",
    "Toolbox": "_toolbox.toolbox",
}

if TYPE_CHECKING:
    from safetools._bisect.diagnosis import Diagnosis, Trial
    from safetools._bisect.experiment import bisect
    from safetools._client.guarded import GuardedClient
    from safetools._client.installation import Installation, install, is_guarded
    from safetools._toolbox.toolbox import Toolbox
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'safetools' has no attribute {name!r}")
        # First, since under `safetools run` its import in turn imports these modules.
        importlib.import_module("google.genai")
        value = getattr(importlib.import_module(f"safetools.{_ON_FIRST_USE[name]}"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
