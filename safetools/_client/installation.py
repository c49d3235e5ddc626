"""`install`, which guards every google-genai client of the process."""

import functools
import inspect
from typing import TYPE_CHECKING, Any, Self, Unpack

from safetools._base.errors import AlreadyInstalledError
from safetools._base.locks import fork_safe_lock
from safetools._base.policy import Options, Policy, launchers_options
from safetools._base.record import recorder
from safetools._client.sdk.hooks import AsyncClient, Client, Exit
from safetools._client.sdk.patches import Patches
from safetools._client.sdk.probe import require
from safetools._client.sdk.proxy import guard_of
from safetools._client.settings import (
    ActOn,
    RecordPath,
    Settings,
    launchers_keywords,
    launchers_recorders,
)
from safetools._guard.checker import Mode
from safetools._guard.guard import Guard, OnMalformed, OnTurn
from safetools._tools.shapes import AnyTools

if TYPE_CHECKING:
    from safetools._toolbox.toolbox import Toolbox

_lock = fork_safe_lock()
_patches: Patches | None = None
_current: "Installation | None" = None
_launched: Guard | None = None  # that of `safetools run`, in force while there is no `_current`


class Installation:
    """The guard of the whole process, from `install()` until `uninstall()`.

    A `with` block uninstalls at its end, unless another call of `install` still wants the guard.
    """

    def __init__(self, settings: Settings, place: str) -> None:
        self._settings = settings
        self._place = place
        self._bare_calls = 0  # of `install`, that no `with` block has taken over
        self._open_blocks = 0

    @property
    def toolbox(self) -> "Toolbox":
        """The registered tools and their handlers."""
        return self._settings.toolbox

    def uninstall(self) -> None:
        """Leave the SDK as it was. Streams and Live sessions that are open stay guarded."""
        global _current, _patches
        with _lock:
            if _current is not self:
                return
            _current = None
            if _patches and _launched:
                _patches.guard = _launched
            elif _patches:
                _patches.remove()
                _patches = None

    def __enter__(self) -> Self:
        with _lock:
            self._bare_calls = max(self._bare_calls - 1, 0)
            self._open_blocks += 1
        return self

    def __exit__(self, *exception: object) -> None:
        with _lock:
            self._open_blocks -= 1
            if not (self._open_blocks or self._bare_calls):
                self.uninstall()


def install(
    *,
    tools: AnyTools | None = None,
    toolbox: "Toolbox | None" = None,
    policy: Policy | None = None,
    on_malformed: OnMalformed | None = None,
    retry_malformed: int | None = None,
    act_on: ActOn | None = None,
    on_turn: OnTurn | None = None,
    observe: bool = False,
    record: RecordPath | None = None,
    label: str | None = None,
    **options: Unpack[Options],
) -> Installation:
    """Guard every google-genai client of this process, whoever makes it, before or after the call.

    The keywords are those of `GuardedClient`, less the connection. A `GuardedClient` keeps its own
    settings. A second call with equal settings gives the first installation.

    Raises:
        AlreadyInstalledError: An earlier call had other settings.
        SchemaError: `tools` have an error.
        UnsupportedSDKError: The installed SDK does not let the guard see what it sends.
    """
    global _current
    settings = Settings(
        tools,
        toolbox,
        policy,
        options,
        on_malformed=on_malformed,
        retry_malformed=retry_malformed,
        act_on=act_on,
        on_turn=on_turn,
        observe=observe,
        record=record,
        label=label,
    )
    frame: Any = inspect.currentframe()
    place = f"{frame.f_back.f_code.co_filename}:{frame.f_back.f_lineno}"
    with _lock:
        installation = _current or Installation(settings, place)
        if _current and (differences := _current._settings.differences(settings)):
            raise AlreadyInstalledError(
                f"safetools was installed at {_current._place}, with another value for "
                f"{', '.join(differences)}; use the same settings, or uninstall that one first"
            )
        with settings.guard.logging_errors_if_observing():
            _put_in_force(installation._settings.guard)
        installation._bare_calls += 1
        _current = installation
        return installation


def launch(policy: dict[str, Any], record: str | None, mode: Mode, **keywords: Any) -> None:
    """Guard a process of `safetools run`, which has checked the settings. See `_cli/boot`."""
    global _launched
    launchers_recorders[:] = [recorder(record)] if record else []
    launchers_options.update(policy)
    launchers_keywords.update(keywords)
    guard = Guard(Policy(**policy), mode=mode, recorders=launchers_recorders, **keywords)
    with _lock:
        if _current is None:
            _put_in_force(guard)
        _launched = guard


def _put_in_force(guard: Guard) -> None:
    global _patches
    if _patches and not _patches.are_in_place():
        _patches.remove()
        _patches = None
    if _patches is None:
        require(Exit.REST)
        _patches = Patches(guard, functools.partial(require, way="patch"))
    _patches.guard = guard


def is_guarded(client: Client | AsyncClient) -> bool:
    """Whether what this `genai.Client`, or its `.aio`, sends now goes through a guard."""
    if not isinstance(client, Client | AsyncClient):
        raise TypeError(f"give a genai.Client or its .aio, not a {type(client).__name__}")
    return active_guard(client) is not None


def active_guard(client: Client | AsyncClient) -> Guard | None:
    """A `GuardedClient`'s own guard, or else the installed one."""
    patches = _patches
    return guard_of(client) or (patches.guard if patches and patches.are_in_place() else None)
