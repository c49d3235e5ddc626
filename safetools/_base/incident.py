"""Writes and reads incidents: files that keep a lost turn, less its secrets, for `bisect`."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from safetools._base.fields import GROUP_KEYS
from safetools._base.names import printable

FORMAT_VERSION = 1

# Where built-in tools keep credentials: Maps, search APIs, and the headers for an MCP server.
_SECRET = re.compile(r"api_?key|api_?auth|auth_?config|headers|authorization", re.IGNORECASE)
# The groups are the scheme, the host and the path. A user, a password or a query is in none.
_URL = re.compile(r"\A(\s*[\w+.-]+://)(?:[^/?#]*@)?([^/?#]*)([^?#]*).*", re.DOTALL)
# Addresses that are of no use without credentials of their own, and that `bisect` needs.
_HAS_NO_SECRET = re.compile(
    r"gs://[^?#]*|https://(www\.)?(youtube\.com/(watch\?v=|shorts/)|youtu\.be/)[\w-]+([?&]t=\w+)?"
    r"|(https://generativelanguage\.googleapis\.com/\w+/)?files/[\w-]+"
)
_FILE_NAME = re.compile(r"/[A-Za-z_-]{1,16}\.\w{1,5}\Z")  # too short and plain to be a token
MASK = "/***"
_ALL_SECRET = ("environment", "webhook_config")  # of an interaction, which is never sent again
_TOOL_LISTS = ("tools", "added_tools", "removed_tools")
_AROUND_TOOLS = ("setup", "interaction", "input", "steps", "agent_config")


def write_incident(path: str | os.PathLike[str], incident: dict[str, Any]) -> None:
    with _written(Path(path).absolute().parent, incident) as temporary:
        temporary.replace(path)


def write_incident_once(paths: Sequence[Path], incident: dict[str, Any]) -> None:
    """Write to the first of `paths` that is still free, whatever other processes do."""
    with _written(paths[0].parent, incident) as temporary:
        for path in paths:
            with contextlib.suppress(FileExistsError):
                return path.hardlink_to(temporary)
    return None


@contextlib.contextmanager
def _written(folder: Path, incident: dict[str, Any]) -> Iterator[Path]:
    """A whole temporary file that only its owner can read."""
    text = json.dumps({"version": FORMAT_VERSION, **incident}, indent=2)
    descriptor, temporary = tempfile.mkstemp(dir=folder, suffix=".partial")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text + "\n")
        yield Path(temporary)
    finally:
        Path(temporary).unlink(missing_ok=True)


def read_incident(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A saved incident. Raises `ValueError`, with the cause and the place, unless it is whole."""
    name = printable(os.fspath(path))
    try:
        incident = json.loads(Path(path).read_bytes())
    except json.JSONDecodeError as error:
        place = f"{name}:{error.lineno}:{error.colno}"
        raise ValueError(
            f"{place}: the incident is cut off, or is not JSON ({error.msg})"
        ) from None
    except (UnicodeError, RecursionError) as error:
        raise ValueError(f"{name}: the incident is cut off, or is not JSON ({error})") from None
    version = incident.get("version") if isinstance(incident, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError(f"{name}: this is not an incident that MalformedCallError.save wrote")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{name}: the incident has format version {version}, and this safetools reads up to "
            f"version {FORMAT_VERSION}; upgrade safetools"
        )
    return dict(incident)


def without_secrets(value: Any) -> Any:
    """A request or an answer, less the credentials in its built-in tools and its files' URIs."""
    return _without_signatures(_without_credentials(value))


def _without_signatures(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_signatures(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _without_signatures(member) for key, member in value.items()}
    for key in ("uri",) if "type" in value else ("fileUri", "file_uri"):
        if isinstance(uri := value.get(key), str) and not _HAS_NO_SECRET.fullmatch(uri):
            copy[key] = _masked(uri)
    return copy


def _masked(uri: str) -> str:
    """A file's address as its host and its name. A token may be in its path or its query."""
    if not (parts := _URL.match(uri)):
        return MASK
    return "".join([parts[1], parts[2], MASK, *_FILE_NAME.findall(parts[3])])


def _without_credentials(value: Any, is_builtin: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_credentials(item, is_builtin) for item in value]
    if isinstance(value, str) and is_builtin:
        return _URL.sub(r"\1\2" if "http" in value[:10].lower() else r"\1\2\3", value)
    if not isinstance(value, dict) or value.get("type") == "function":
        return value
    return {
        key: member
        if key in GROUP_KEYS or not (is_builtin or key in _TOOL_LISTS or key in _AROUND_TOOLS)
        else _without_credentials(member, is_builtin or key in _TOOL_LISTS)
        for key, member in value.items()
        if not (_SECRET.fullmatch(key) if is_builtin else key in _ALL_SECRET)
    }
