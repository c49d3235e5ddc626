"""The outcomes that a turn can have, and the one function that judges it.

A turn is healthy only if it shows a call or an answer, so an unknown way to fail counts as a loss.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from safetools._base.locks import lazy
from safetools._base.policy import unknown
from safetools._base.turn import LOSSES, TurnOutcome
from safetools._guard.known import KnownTools
from safetools._guard.transcript import Expectation, Reply, SentRequest, Transcript
from safetools._guard.turns.leaks import leaked_tool, tool_in_finish_message

# Finish reasons: in capitals those of generate and Live, in small letters those of Interactions.
MALFORMED_CALL = "MALFORMED_FUNCTION_CALL"
MALFORMED = {MALFORMED_CALL, "malformed_function_call", "malformed_tool_call"}
UNEXPECTED = {"UNEXPECTED_TOOL_CALL", "unexpected_tool_call"}
ENDED_BY_ITSELF = {None, "STOP", "NEED_MORE_INPUT", "completed", "requires_action", "idle"}
_OUT_OF_TOKENS = {"MAX_TOKENS", "incomplete"}
FILTERED = {
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "IMAGE_OTHER"),
    "ESCALATION",
    *("PUP_LIMITED_DISABLED", "RESPONSE_REJECTED", "UNSAFE_PROMPT_FOR_IMAGE_GENERATION"),
    *("PROHIBITED_INPUT_CONTENT", "IMAGE_PROHIBITED_INPUT_CONTENT", "OUTPUT_IMAGE_IP_PROHIBITED"),
    *("safety", "recitation", "language", "blocklist", "prohibited_content", "spii", "image_other"),
    *("image_safety", "image_prohibited_content", "image_recitation", "content_blocked"),
}
_LIVE_FILTERS = ("INPUT_", "GENERATED_")  # it has twenty reasons that begin so


class Candidate:
    """One candidate that has ended, with all that is needed to judge it."""

    def __init__(
        self, said: Transcript, sent: SentRequest, offered: KnownTools, is_stream: bool
    ) -> None:
        self.said, self.sent, self.offered, self.is_stream = said, sent, offered, is_stream
        self.reason = said.finish_reason
        self.faults = {call.fault for call in said.calls}

    @property
    def has_answer(self) -> bool:
        has_content = self.said.has_text or self.said.has_media
        return has_content and not self.sent.expectation.must_call

    @property
    def has_wrong_call(self) -> bool:
        """Whether a call is wrong and all are whole, so that a tool loop could answer them."""
        return any(self.faults) and all(call.is_whole for call in self.said.calls)

    @property
    def named_tool(self) -> str | None:
        """The wire name of the tool whose call Gemini could not parse, if it says."""
        return tool_in_finish_message(self.said.finish_message, self.offered)

    @lazy
    def written_call(self) -> str | None:
        """The tool that the text calls, if it calls one."""
        return leaked_tool("".join(self.said.text), self.offered, self.sent.has_run)


def _is_malformed(turn: Candidate) -> bool:
    lacks_call = not turn.said.calls and turn.offered.may_have_functions
    return turn.reason in MALFORMED or (turn.reason == "MALFORMED_RESPONSE" and lacks_call)


def _is_blocked(turn: Candidate) -> bool:
    is_filtered = turn.reason in FILTERED or str(turn.reason).startswith(_LIVE_FILTERS)
    return is_filtered or turn.said.is_prompt_blocked


def can_leak(expected: Expectation, offered: KnownTools) -> bool:
    """Whether any text could be a leak in this request."""
    return bool(offered.tools) and expected.may_call and not expected.wants_json


def _is_leaked(turn: Candidate) -> bool:
    return can_leak(turn.sent.expectation, turn.offered) and bool(turn.written_call)


class OutcomeKind(NamedTuple):
    """One outcome. A loss has `advice`, and says in `headline` what the model did."""

    name: TurnOutcome
    health: int  # of several candidates, the one with the most decides
    fits: Callable[[Candidate], bool]
    headline: str = ""
    advice: str = ""
    can_be_retried: bool = False
    line: str = ""  # what its retry tells the model
    shows_its_text: bool = False  # before that line
    may_be_chance: bool = False  # so that the first retry is the same request
    tried_to_call: bool = False
    surely_meant_a_call: bool = False  # a leak may be the model's account of what it has done
    needs_a_stream: bool = False
    remedy: str = ""  # what a report says to do, where no rename can help

    @property
    def is_lost(self) -> bool:
        return bool(self.advice)

    @property
    def is_healthy(self) -> bool:
        return self.name in ("called", "answered")


_OTHER_CAUSES = "a very long string argument, a used-up output budget, and plain flakiness"
_BISECT = (
    "if it repeats, keep an incident with `safetools run --incidents` or the error's `save`, and "
    "find the declaration with `safetools bisect --incident`"
)

# The first that fits decides.
KINDS = (
    OutcomeKind(
        "malformed",
        0,
        _is_malformed,
        "made a call that Gemini could not parse",
        f"rename any suspects; other causes are {_OTHER_CAUSES}; {_BISECT}",
        can_be_retried=True,
        line="Your last function call could not be parsed, so it was not made. Make it again, "
        "with well-formed arguments.",
        may_be_chance=True,
        tried_to_call=True,
        surely_meant_a_call=True,
    ),
    OutcomeKind(
        "altered",
        1,
        lambda turn: "altered" in turn.faults,
        "made a call with a wrong key",
        f"rename any suspects; the event `safetools.altered_key` names the key; {_BISECT}",
        can_be_retried=True,
        tried_to_call=True,
        surely_meant_a_call=True,
    ),
    OutcomeKind(
        "unexpected",
        2,
        lambda turn: "unexpected" in turn.faults or turn.reason in UNEXPECTED,
        "called a tool that this request did not offer or allow",
        "offer that tool, or take it out of the prompt and the history",
        can_be_retried=True,
        line="Your last function call was to a tool that is not offered, so it was not made. Call "
        "one that is, or answer in text.",
        tried_to_call=True,
        surely_meant_a_call=True,
        remedy="offer the tools that the model asks for, or take them out of the prompt",
    ),
    OutcomeKind("called", 9, lambda turn: turn.said.has_whole_call),
    OutcomeKind("blocked", 7, _is_blocked),
    OutcomeKind(
        "leaked",
        3,
        _is_leaked,
        "wrote a call as text, and made none",
        f"rename any suspects; {_BISECT}",
        can_be_retried=True,
        line="You wrote a function call as text, so no call was made. If you meant to call the "
        "function, call it now. Otherwise give your answer again.",
        shows_its_text=True,
        tried_to_call=True,
    ),
    OutcomeKind(
        "cut-off",
        4,
        lambda turn: turn.is_stream and turn.reason is None,
        "ended its stream with no finish reason",
        "look for a time limit in a proxy, or ask for a whole answer in place of a stream",
        can_be_retried=True,
        needs_a_stream=True,
        remedy="look for a time limit in a proxy, since streams are being cut off",
    ),
    OutcomeKind(
        "answered",
        8,
        lambda turn: turn.has_answer and turn.reason in ENDED_BY_ITSELF | _OUT_OF_TOKENS,
    ),
    OutcomeKind(
        "empty",
        5,
        lambda turn: not turn.has_answer and turn.reason in ENDED_BY_ITSELF | {"OTHER"},
        "gave neither a call nor the answer that was needed",
        f"the causes include {_OTHER_CAUSES}; {_BISECT}",
        can_be_retried=True,
        line="Your last turn was empty. If you have an answer for the user, give it now.",
        may_be_chance=True,
    ),
    OutcomeKind(
        "stopped",
        6,
        lambda turn: True,
        "was stopped before a call or an answer",
        "a retry would end the same way: after MAX_TOKENS, allow more output budget "
        "(max_output_tokens) or less thinking; for any other reason, try `safetools bisect`",
        remedy="allow more output tokens or less thinking, since the model is being stopped",
    ),
)


def kinds_of_loss(act_on: object) -> frozenset[str]:
    """The kinds that a value of `act_on` names. Raises if one is not a kind of loss."""
    names = [act_on] if isinstance(act_on, str) else act_on
    if not isinstance(names, Iterable):
        raise TypeError(f'act_on must be "all" or a set of kinds of loss, not {act_on!r}')
    kinds = frozenset(map(str, names))
    if strangers := kinds - LOSSES - {"all"}:
        raise ValueError(f"act_on: {unknown('loss kind', min(strangers), LOSSES)}")
    return LOSSES if "all" in kinds else kinds


class Verdict(NamedTuple):
    """The outcome of a turn, and the candidate that decided it."""

    kind: OutcomeKind
    turn: Candidate

    @property
    def tools(self) -> list[object]:
        """The tools that it called or tried to, as the model named them, the one at fault first."""
        turn = self.turn
        tools = [call.name for call in sorted(turn.said.calls, key=lambda c: not c.fault)]
        if self.kind.tried_to_call and not any(turn.faults):
            tools.insert(0, turn.named_tool or turn.written_call)
        return [tool for tool in tools if tool]


def judge(reply: Reply, sent: SentRequest, offered: KnownTools) -> Verdict:
    """The outcome of a turn that has ended: that of its healthiest candidate."""
    verdicts = []
    for index, said in (reply.candidates or {"0": Transcript()}).items():
        turn = Candidate(said, sent, offered, reply.is_stream)
        for kind in KINDS:
            if kind.fits(turn):
                verdicts.append(Verdict(kind, turn))
                break
        if index == "0" and any(turn.faults):  # the SDK and the frameworks run its calls
            return verdicts[-1]
    return max(verdicts, key=lambda verdict: verdict.kind.health)
