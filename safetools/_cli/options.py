"""The flags that several commands share, and the policy that they and `pyproject.toml` give."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click

from safetools._base.names import printable
from safetools._base.policy import OPTIONS, RENAMING_OPTIONS, Policy, nearest_settings, resolve

COULD_NOT_CHECK = 2
TOKEN_VARIABLE = "SAFETOOLS_MCP_TOKEN"


class CouldNotCheck(click.ClickException):
    """A failure of the command itself, as opposed to a finding."""

    exit_code = COULD_NOT_CHECK


def _pairs(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    pairs = {}
    for value in values:
        name, sign, wire_name = value.rpartition("=")  # a wire name has no `=`; a name may
        if not sign or not wire_name:
            raise click.BadParameter(f"{value!r} is not NAME=WIRE_NAME")
        if "=" in name.partition(",")[0] and "," in name:
            raise click.BadParameter(f"{value!r} has several pairs; repeat the flag for each")
        pairs[name] = wire_name
    return pairs


def split_names(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


_PAIRS: dict[str, Any] = {"multiple": True, "metavar": "NAME=WIRE_NAME", "callback": _pairs}
_NAMES: dict[str, Any] = {"multiple": True, "callback": split_names}
_OPTIONS = (
    click.option(
        "--case", type=click.Choice(["camel", "snake", "none"]), help="Convert property names."
    ),
    click.option("--rename", help="Rename a property. Repeatable.", **_PAIRS),
    click.option("--rename-tool", "rename_tools", help="Rename a tool. Repeatable.", **_PAIRS),
    click.option(
        "--auto-rename/--no-auto-rename", default=None, help="Give refused names an alias."
    ),
    click.option(
        "--allow", metavar="NAME,...", help="Send these property names as they are.", **_NAMES
    ),
    click.option("--ignore", metavar="RULE,...", help="Turn these rules off.", **_NAMES),
    click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Read [tool.safetools] from this file, not from the nearest pyproject.toml.",
    ),
)


text_or_json = click.option(
    "--format",
    "format_name",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
)


class McpServer(NamedTuple):
    """A command line or a URL that was given to `--mcp`, with its time and its variables."""

    address: str
    seconds: float
    variables: tuple[str, ...]


def origin_of(address: str) -> str | None:
    """The scheme, host and port of an HTTP address. A command line has none."""
    url = re.match(r"\s*(https?://)(?:[^/?#]*@)?([^/?#\s]*)", address, re.IGNORECASE)
    return url and (url[1] + url[2]).lower()


def mcp_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--mcp` to a command, which gets its `servers`."""
    servers = click.option(
        "--mcp",
        "servers",
        multiple=True,
        metavar="COMMAND|URL",
        help="Ask this MCP server for its tools. Repeatable. A URL's bearer token is read from "
        "SAFETOOLS_MCP_TOKEN.",
    )
    seconds = click.option(
        "--mcp-timeout",
        "seconds",
        type=click.FloatRange(0, min_open=True),
        default=30,
        show_default=True,
        metavar="SECONDS",
        help="How long each server may take.",
    )
    variables = click.option(
        "--mcp-env",
        "variables",
        metavar="NAME,...",
        help="Give each server's command these environment variables too.",
        **_NAMES,
    )

    @functools.wraps(command)
    def with_servers(servers: list[str], seconds: float, variables: list[str], **rest: Any) -> None:
        if unset := [name.partition("=")[0] for name in variables if name not in os.environ]:
            raise CouldNotCheck(
                printable(f"--mcp-env takes names that are set, and not {unset[0]}")
            )
        origins = sorted(set(filter(None, map(origin_of, servers))))
        if len(origins) > 1 and os.environ.get(TOKEN_VARIABLE, "").strip():
            raise CouldNotCheck(
                printable(
                    f"{TOKEN_VARIABLE} would go to both {origins[0]} and {origins[1]}; "
                    "check one origin at a time"
                )
            )
        command(servers=[McpServer(each, seconds, tuple(variables)) for each in servers], **rest)

    return servers(seconds(variables(with_servers)))


class Policies:
    """The policy for each target. A flag replaces the file's option of the same name."""

    def __init__(self, config: Path | None, flags: dict[str, Any]) -> None:
        self._config = config
        self._flags = {name: value for name, value in flags.items() if value or value is False}
        if self._flags.get("case") == "none":
            self._flags["case"] = None
        self.renames_by_flag = any(map(self._flags.get, RENAMING_OPTIONS))
        self._loaded: dict[Path | None, Policy] = {}
        self._load(config)  # a mistake in these is reported once, before any target

    def for_target(self, target: object = ".") -> Policy:
        """The policy nearest to a path or, for any other target, to the working directory."""
        if self._config:
            return self._load(self._config)
        here = Path.cwd()
        is_path = isinstance(target, str) and os.path.exists(target)  # noqa: PTH110
        starts = [Path(os.path.abspath(str(target))), here] if is_path else [here]  # noqa: PTH100
        return self._load(nearest_settings(*starts))

    def place_of(self, policy: Policy, name: str) -> tuple[str, int] | None:
        """The file and line where an entry of `policy`'s maps is written, unless a flag gave it."""
        file = next((file for file, each in self._loaded.items() if each == policy), None)
        if file is None or any(
            name in (self._flags.get(key) or ()) for key in ("rename", "rename_tools")
        ):
            return None
        text = file.read_text(encoding="utf-8-sig")
        entry = re.compile(rf"""(?<![\w-])["']?{re.escape(name)}["']?\s*=""")
        found = entry.search(text, max(text.find("tool.safetools"), 0))
        return os.path.relpath(file), text.count("\n", 0, found.start() if found else 0) + 1

    def _load(self, file: Path | None) -> Policy:
        if file not in self._loaded:
            try:
                self._loaded[file] = resolve(Policy.load(file) if file else None, self._flags)
            except (OSError, ValueError) as error:
                raise CouldNotCheck(printable(str(error))) from None
        return self._loaded[file]


def policy_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the policy's flags to a command, which gets them as `policies`."""

    @functools.wraps(command)
    def with_policies(config: Path | None, **arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in OPTIONS}
        command(policies=Policies(config, flags), **arguments)

    decorated: Callable[..., None] = with_policies
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
