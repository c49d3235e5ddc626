"""Checks the keywords that `GuardedClient` and `install` share, and makes a `Guard` of them."""

import functools
import inspect
import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal

from safetools._base.policy import OPTIONS, Policy, own_or_launchers, resolve, without_renames
from safetools._base.record import Recorder, recorder
from safetools._guard.guard import Guard, OnMalformed, OnTurn
from safetools._guard.known import NO_TOOLS, KnownTools
from safetools._guard.turns.outcomes import kinds_of_loss
from safetools._tools.shapes import AnyTools

if TYPE_CHECKING:
    from safetools._toolbox.toolbox import Toolbox

ActOn = Literal["all"] | Collection[str]
RecordPath = str | os.PathLike[str]

launchers_recorders: list[Recorder] = []  # under `safetools run`, every guard records there too
launchers_keywords: dict[str, Any] = {}  # and takes these, unless it is given its own


class Settings:
    """Checked keywords, with the guard and the toolbox that they describe."""

    def __init__(
        self,
        tools: AnyTools | None,
        toolbox: "Toolbox | None",
        policy: Policy | None,
        options: Mapping[str, Any],
        *,
        on_malformed: OnMalformed | None,
        retry_malformed: int | None,
        act_on: ActOn | None,
        on_turn: OnTurn | None,
        observe: bool,
        record: RecordPath | None,
        label: str | None,
    ) -> None:
        if not isinstance(observe, bool):
            raise TypeError(f"observe must be true or false, not {observe!r}")
        if on_malformed not in (None, "log", "raise") and not callable(on_malformed):
            raise ValueError(
                f'on_malformed must be "log", "raise" or a function, not {on_malformed!r}'
            )
        if not isinstance(label, str | None):
            raise TypeError(f"label must be text, not {label!r}")
        if on_turn is not None and not callable(on_turn):
            raise TypeError(f"on_turn must be a function, not {on_turn!r}")
        for keyword, function in (("on_malformed", on_malformed), ("on_turn", on_turn)):
            if inspect.iscoroutinefunction(function):
                raise TypeError(f"{keyword} is never awaited, so it must be a plain function")
        if retry_malformed is not None and (
            type(retry_malformed) is not int or retry_malformed < 0
        ):
            raise ValueError(f"retry_malformed must be a count, 0 or more, not {retry_malformed!r}")
        given: dict[str, Any] = {
            "on_malformed": on_malformed,
            "retry_malformed": retry_malformed,
            "act_on": None if act_on is None else kinds_of_loss(act_on),
            "on_turn": on_turn,
            "label": label,
        }
        keywords = dict(launchers_keywords)
        if observe:
            keywords |= {"on_malformed": None, "retry_malformed": None}
        keywords |= {keyword: value for keyword, value in given.items() if value is not None}
        self._shared_toolbox, self._label = toolbox, label
        self._toolboxes = [toolbox] if toolbox is not None else []
        self._policy = (
            own_or_launchers(policy, options)
            if toolbox is None
            else _shared(toolbox, tools, policy, options)
        )
        if observe and toolbox is None and policy is None and not options:
            self._policy = without_renames(self._policy)
        self._recorder = None if record is None else recorder(record)
        recorders = {each.path: each for each in (*launchers_recorders, self._recorder) if each}
        self.guard = Guard(
            self._policy,
            functools.partial(_registered, self._toolboxes),
            mode="observe" if observe else "guard",
            recorders=list(recorders.values()),
            **keywords,
        )
        if tools is not None and isinstance(tools, type(self.toolbox)):
            raise TypeError("to share a toolbox, pass it as `toolbox=`, not as `tools=`")
        if tools is not None:
            self.toolbox.add(tools)
        self._first_tools = () if tools is None else self.toolbox._contents.tools
        if self._recorder:
            self._recorder.check()

    @property
    def toolbox(self) -> "Toolbox":
        """Made on first use: a service with no use for one is spared a third of our imports."""
        if not self._toolboxes:
            from safetools._toolbox.toolbox import Toolbox

            toolbox = Toolbox(policy=self._policy)
            toolbox._observes = self.guard.observes
            self._toolboxes.append(toolbox)  # of two threads' the first counts
        return self._toolboxes[0]

    def differences(self, other: "Settings") -> list[str]:
        """The keywords that were given another value."""
        mine, theirs = self._values(), other._values()
        return [keyword for keyword in mine if mine[keyword] != theirs[keyword]]

    def _values(self) -> dict[str, object]:
        return {
            **{option: getattr(self._policy, option) for option in sorted(OPTIONS)},
            "tools": [tool.sdk_object() for tool in self._first_tools],
            "toolbox": self._shared_toolbox,
            "on_malformed": self.guard.on_malformed,
            "retry_malformed": self.guard.retries,
            "act_on": set(self.guard.act_on),
            "on_turn": self.guard.on_turn,
            "label": self._label,
            "observe": self.guard.observes,
            "record": self._recorder and self._recorder.path,
        }


def _registered(toolboxes: "list[Toolbox]") -> KnownTools:
    return toolboxes[0]._contents.known if toolboxes else NO_TOOLS


def _shared(
    toolbox: "Toolbox", tools: object, policy: Policy | None, options: Mapping[str, Any]
) -> Policy:
    """The policy of a shared toolbox. Raises if other keywords disagree with it."""
    from safetools._toolbox.toolbox import Toolbox

    if not isinstance(toolbox, Toolbox):
        raise TypeError(f"toolbox must be a Toolbox, not a {type(toolbox).__name__}")
    if tools is not None:
        raise TypeError("beside a shared `toolbox`, add tools to it, and give no `tools`")
    own, given = toolbox._policy, resolve(policy or toolbox._policy, options)
    if differing := [
        each for each in sorted(OPTIONS) if getattr(own, each) != getattr(given, each)
    ]:
        raise ValueError(
            f"a shared toolbox brings its policy, which has another value for "
            f"{', '.join(differing)}; set that on the Toolbox"
        )
    return own
