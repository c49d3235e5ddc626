"""Every error that safetools raises."""

import os
import textwrap
from collections.abc import Iterable
from typing import Any

from safetools._base.findings import Finding
from safetools._base.incident import without_secrets, write_incident
from safetools._base.names import counted
from safetools._base.policy import Policy, unread_policy
from safetools._base.ranking import for_reading
from safetools._base.rule_table import RULES
from safetools._base.turn import LossKind

_MOST_SHOWN = 50


class SafetoolsError(Exception):
    """The base of every error of this library."""


class SchemaError(SafetoolsError, ValueError):
    """Tool declarations that must not be sent. `findings` has every error among them."""

    def __init__(self, findings: Iterable[Finding], note: str = "") -> None:
        self.findings = list(findings)
        self._note = note
        super().__init__(self.findings)

    def __str__(self) -> str:
        findings = for_reading(self.findings)
        lines = [*map(str, findings[:_MOST_SHOWN])]
        if len(findings) > _MOST_SHOWN:
            lines.append(f"and {len(findings) - _MOST_SHOWN:,} more")
        details = "\n".join(filter(None, [*lines, self._note]))
        return f"{self._headline()}\n{textwrap.indent(details, '  ')}"

    def _headline(self) -> str:
        only_names = all(_is_about_names(f) and f.rule != "duplicate-tool" for f in self.findings)
        noun = "unsafe name" if only_names else "error"
        return f"{counted(len(self.findings), noun)} in the tool declarations"


class SchemaNameError(SchemaError):
    """A `SchemaError` with a name rule among its findings."""


class ToolFileError(SchemaError):
    """A file that cannot be read as tools at all."""

    def _headline(self) -> str:
        return "the tools could not be read"


class TranslationError(SafetoolsError, ValueError):
    """Arguments that cannot be translated without a loss or a guess.

    `response` is the answer that held them, as the JSON that the server sent, or `None` if
    nothing was sent.
    """

    _tool = ""  # for the log, where it is known

    def __init__(self, message: str, response: Any = None) -> None:
        super().__init__(message)
        self.response = response


class MalformedCallError(SafetoolsError):
    """A lost turn: one that gave neither a call nor an answer. Its notes say what to try.

    Attributes:
        kind: The turn's outcome, such as `"malformed"` or `"empty"`.
        request: The JSON that was sent. For Live it is the set-up, and for a batch `None`.
        response: The JSON that came back. For a stream it is the last chunk.
        attempts: How often the request was sent.
        suspects: The findings that are known or feared to cause this, the likeliest first.
    """

    def __init__(
        self,
        message: str,
        response: Any = None,
        model: str = "",
        suspects: Iterable[Finding] = (),
        *,
        kind: LossKind = "malformed",
        request: Any = None,
        attempts: int = 1,
    ) -> None:
        super().__init__(message)
        self.response = response
        self.model = model
        self.suspects = list(suspects)
        self.kind = kind
        self.request = request
        self.attempts = attempts
        self._context: dict[str, Any] = {}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an incident for `bisect`. It holds the prompt, so only its owner can read it."""
        write_incident(path, self._without_secrets())

    def _without_secrets(self) -> dict[str, Any]:
        request, response = without_secrets([self.request, self.response])
        return {**self._incident(), "request": request, "response": response}

    def _incident(self) -> dict[str, Any]:
        about = {"model": self.model, "kind": self.kind, "attempts": self.attempts}
        return {**about, **self._context, "request": self.request}


class UnsupportedSDKError(SafetoolsError):
    """google-genai has changed, or is set up, so that the guard cannot see what it sends."""


class AlreadyInstalledError(SafetoolsError, RuntimeError, ValueError):
    """A second `install` with other settings than the first."""


class UnknownToolError(SafetoolsError, KeyError, ValueError):
    """A name that is not in the toolbox."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError would put the sentence in quotes


class NoHandlerError(SafetoolsError, LookupError):
    """A call to a tool that has no handler, in a toolbox that has no fallback."""


class AsyncHandlerError(SafetoolsError, TypeError):
    """A call that `respond` cannot run, because its handler is async."""


class ToolError(SafetoolsError):
    """Raise this in a handler to give its text to the model as the call's error."""


def _is_about_names(finding: Finding) -> bool:
    return finding.rule in RULES and RULES[finding.rule].is_about_names


def raise_errors(findings: Iterable[Finding], policy: Policy | None = None) -> None:
    """Raise if a finding is an error. `policy` is the one that a program was given."""
    errors = [finding for finding in findings if finding.severity == "error"]
    if errors:
        about_names = any(map(_is_about_names, errors))
        raise (SchemaNameError if about_names else SchemaError)(errors, unread_policy(policy))
