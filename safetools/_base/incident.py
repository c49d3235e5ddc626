"""Writes and reads incidents: files that keep a lost turn, less its secrets, for `bisect`."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from safetools._base.fields import GROUP_KEYS, spellings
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

# The names of credentials anywhere else. In an application's data, `key` or `token` alone is none.
_CREDENTIAL = re.compile(
    r"((api|access|private|secret|subscription)[-_]?key|secret|password|authorization|credential"
    r"|(api|access|auth|bearer|(?<![a-z])(bot|id)|private|refresh|session)[-_]?token"
    r"|cookie)s?\Z",
    re.IGNORECASE,
)
_SETTING_CREDENTIAL = re.compile(
    rf"{_CREDENTIAL.pattern}|(\A|[-_])(key|token|auth|headers)\Z", re.I
)
_GOOGLE_KEY = re.compile(r"AIza[\w-]{35}(?![\w+/=-])")
# An address in a text, which may be JSON that escapes its `/` and `&`.
_ADDRESS = re.compile(r"""[a-z][\w+.-]{0,20}:(\\?/){2}([^\s"<>\\]|\\[/u])*[\w/=%*-]""", re.I)
_HIDDEN = "***"
_APPLICATIONS_DATA = ("args", "arguments", "response", "result")
# Their keys are names of properties, and their addresses are references.
_DECLARED = {
    *_TOOL_LISTS,
    *spellings("responseSchema"),
    *spellings("responseJsonSchema"),
    *spellings("responseFormat"),
}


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
    """A request or an answer, less its credentials, and with its addresses masked."""
    return _without_strays(_without_signatures(_without_credentials(value)))


def _without_strays(value: Any, is_data: bool = False) -> Any:
    """A value less the secrets that have no fixed place, as in `extra_body` or a tool's result.

    A setting is dropped, so that no mask is sent as a key. An application's data keeps its shape.
    """
    if isinstance(value, list):
        return [_without_strays(item, is_data) for item in value]
    if isinstance(value, str):
        text = _without_strays_in_json(value) if is_data else value
        text = _ADDRESS.sub(_masked_in_text, text) if ":" in text else text
        return _GOOGLE_KEY.sub(_HIDDEN, text)
    if not isinstance(value, dict):
        return value
    copy = {}
    for key, member in value.items():
        if is_data:
            is_secret = _CREDENTIAL.search(key)
            copy[_without_strays(key)] = (
                _hidden(member) if is_secret else _without_strays(member, is_data)
            )
        elif key in _DECLARED:
            copy[key] = member
        elif not _SETTING_CREDENTIAL.search(key):
            copy[key] = _without_strays(member, key in _APPLICATIONS_DATA)
    return copy


def _without_strays_in_json(text: str) -> str:
    """A text of the application's. If it is JSON, as many results are, its secrets are masked."""
    with contextlib.suppress(ValueError, RecursionError):
        if (masked := _without_strays(value := json.loads(text), is_data=True)) != value:
            return json.dumps(masked, ensure_ascii=False)
    return text


def _hidden(value: Any) -> Any:
    """A value with a mask in place of each of its texts."""
    if isinstance(value, list):
        return list(map(_hidden, value))
    if isinstance(value, dict):
        return {_without_strays(key): _hidden(member) for key, member in value.items()}
    return _HIDDEN if isinstance(value, str) else value


def _masked_in_text(found: re.Match[str]) -> str:
    address = found[0].replace(r"\/", "/")
    is_only_a_host = re.fullmatch(r"[^/]+//[\w.:-]+/?", address)
    return found[0] if is_only_a_host or _HAS_NO_SECRET.fullmatch(address) else _masked(address)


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
