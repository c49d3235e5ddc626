"""Logs a model that makes one call again and again."""

import contextlib
from collections import defaultdict

from safetools._base.fields import Json
from safetools._base.log import log
from safetools._guard.entries import Entry, after_the_prompt, entries
from safetools._guard.refused.faults import causes_of_silence
from safetools._guard.scope import Scope
from safetools._guard.transcript import Reply, SentRequest

_WINDOW = 12  # the contents, or the steps, that are read: a healthy turn pays for no more
_MOST_CALLS = 20  # of one turn, since each is compared with all the earlier ones


def log_loops(reply: Reply, scope: Scope, sent: SentRequest, turn: Json) -> None:
    """Log a call that has just given the same result twice, or a result that lacks its call."""
    history = entries(sent.body, _WINDOW) if reply.calls else []
    waiting = defaultdict[str, list[Entry]](list)
    answered = defaultdict[str, list[tuple[Entry | None, Entry]]](list)
    for entry in history[after_the_prompt(history) :]:
        if entry.kind == "call":
            waiting[entry.name].append(entry)
        elif entry.kind == "result":
            call = waiting[entry.name].pop(0) if waiting[entry.name] else None
            answered[entry.name].append((call, entry))
    for own in reply.calls[:_MOST_CALLS]:
        with contextlib.suppress(RecursionError):  # of values that are too deep to compare
            rounds = [
                (call, result)
                for call, result in answered.get(str(own.name), ())
                if call is None or (call.value or None) == (own.arguments or None)
            ]
            is_third = len(rounds) == 2 and rounds[0][1].value == rounds[1][1].value
            lacks_call = 0 < len(rounds) <= 2 and rounds[-1][0] is None
            causes = causes_of_silence(sent.body, sent.resource) if is_third or lacks_call else []
            if is_third or causes:
                about = {**turn, "tool": scope.name_to_show(own.name)}
                advice = " ".join(map(str, causes)) or "Let the result say what to do next."
                log("warning", "safetools.repeated_call", **about, help=advice)
