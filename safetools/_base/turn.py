"""`Turn`: the outcome of one attempt at a request, and the names of the outcomes."""

from dataclasses import dataclass
from typing import Literal, get_args

Api = Literal["generate", "interactions", "live", "batch"]
LossKind = Literal["malformed", "altered", "unexpected", "leaked", "cut-off", "empty", "stopped"]
LOSSES = frozenset[str](get_args(LossKind))
TurnOutcome = Literal["called", "answered", "blocked", LossKind]
NameSafety = Literal["clean", "renamed", "unsafe"]


@dataclass(frozen=True)
class Turn:
    """One attempt at a request that offered functions. It holds no prompt, text or argument.

    Attributes:
        time: When the turn ended, in seconds since the epoch.
        finish_reason: In the API's own words. For an interaction, its error code or its status.
        tools: The tools that the model called or tried to call, in original names, each once.
        attempt: Which attempt this was, from 1.
        retried: Whether another attempt follows.
        tokens: What the attempt cost in all, if the server said.
        names: `"unsafe"` if the request sent a name that a rule refuses, `"renamed"` if all such
            names had aliases, and otherwise `"clean"`. `reserved-word` does not count.
        label: The name of the deploy, by which `safetools report` compares it with others.
        mends: The faults of the history that were mended for this attempt, such as `stray-result`.
        input_tokens: How many of `tokens` were the request's, if the server said.
        cached_tokens: How many of those came from a cache, if the server said.
    """

    time: float
    api: Api
    model: str
    response_id: str | None
    outcome: TurnOutcome
    is_lost: bool
    finish_reason: str | None
    tools: tuple[str, ...]
    attempt: int
    retried: bool
    tokens: int | None
    names: NameSafety
    label: str = ""
    mends: tuple[str, ...] = ()
    input_tokens: int | None = None
    cached_tokens: int | None = None
