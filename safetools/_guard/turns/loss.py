"""`Loss`: a lost turn that stands, as the log, an incident and `on_malformed` get it."""

import json
from pathlib import Path
from typing import Any, cast

from safetools._base.errors import MalformedCallError
from safetools._base.findings import Finding
from safetools._base.incident import write_incident_once
from safetools._base.log import first_time, log
from safetools._base.names import counted, printable, quoted
from safetools._base.policy import as_options
from safetools._base.record import cause_of
from safetools._base.rule_table import PRECAUTION
from safetools._base.turn import LossKind
from safetools._check.tool import suspects
from safetools._guard.refused.faults import MISSING_SIGNATURE, blamed, causes_of_silence
from safetools._guard.scope import Scope
from safetools._guard.transcript import SentRequest
from safetools._guard.turns.attempt import Attempt

_MOST_NAMED = 20
_MOST_INCIDENTS = 3  # of each kind


def end_unretried(attempt: Attempt, *, may_raise: bool) -> None:
    """Give an attempt its outcome, once, and report it if it is lost. No retry follows."""
    if attempt.is_judged:
        return
    if not (verdict := attempt.count(retried=False)):
        attempt.keep_for_the_next_request()
    elif verdict.kind.is_lost:
        Loss(attempt).report(may_raise=may_raise)


class Loss:
    """A lost turn that no retry has replaced.

    `attempts` counts the first too. `obstacle` says why no retry was made, or why none was taken.
    """

    def __init__(self, lost: Attempt, attempts: int = 0, obstacle: str = "") -> None:
        verdict = lost.outcome
        self._lost, self._verdict, self._attempts = lost, verdict, attempts or lost.number
        self._about = lost.about(verdict)
        self._advice = verdict.kind.advice
        if verdict.turn.reason == MISSING_SIGNATURE:
            faults = blamed(lost.sent.body, lost.sent.resource, MISSING_SIGNATURE)
            self._advice = " ".join(map(str, faults)) or "send the model's content back as it came"
        if obstacle:
            self._advice = f"it was not won back, since {obstacle}; {self._advice}"
        if verdict.kind.name == "empty":
            causes = causes_of_silence(lost.sent.body, lost.sent.resource)
            self._advice = " ".join(
                [*map(str, causes), *["Otherwise,"] * bool(causes), self._advice]
            )
        self._suspects = found = _suspects(lost.scope, self._about["tool"])
        self._named = [printable(f"{f.tool}: {f.path} [{f.rule}]") for f in found[:_MOST_NAMED]]
        if len(found) > _MOST_NAMED:
            self._named.append(f"and {len(found) - _MOST_NAMED} more")

    def report(self, *, may_raise: bool, retry_status: int | None = None) -> None:
        """Log it, keep an incident, and do what `on_malformed` says.

        `retry_status` is the HTTP status of a retry that met an error.
        """
        guard, reason = self._lost.scope.guard, self._verdict.turn.reason
        if guard.mode == "trial":
            return
        about = {**self._about, "finish_reason": reason, "attempts": self._attempts}
        about |= {"retry_status": retry_status} if retry_status else {}
        log("warning", "safetools.malformed_call", **about, suspects=self._named, help=self._advice)
        if guard.incidents:
            self._keep_in(guard.incidents)
        if guard.on_malformed not in (None, "log") and self._about["kind"] in guard.act_on:
            self._act(may_raise)

    def _keep_in(self, folder: str) -> None:
        """Save an incident, if this is one of the first few of its kind there."""
        names = (f"{self._about['kind']}-{number + 1}.json" for number in range(_MOST_INCIDENTS))
        try:
            if free := [path for name in names if not (path := Path(folder, name)).exists()]:
                write_incident_once(free, self._error()._without_secrets())
        except Exception as error:  # no incident is worth an answer
            if first_time("incidents", folder):
                log("warning", "safetools.record_failed", path=folder, cause=cause_of(error))

    def _act(self, may_raise: bool) -> None:
        """Raise the error, or give it to `on_malformed`. Unless it `may_raise`, it is dropped."""
        error, on_malformed = self._error(), self._lost.scope.guard.on_malformed
        try:
            if not callable(on_malformed):
                raise error
            on_malformed(error)
        except MalformedCallError as raised:
            if may_raise or raised is not error:
                raise

    def _error(self) -> MalformedCallError:
        """The error for this loss. Its text is one sentence, since a framework may show it."""
        sent = self._lost.sent
        error = MalformedCallError(
            self._headline(),
            self._lost.last_chunk,
            sent.model,
            self._suspects,
            kind=cast(LossKind, self._about["kind"]),
            request=json.loads(json.dumps(sent.body)),  # parts of the body are the guard's own
            attempts=self._attempts,
        )
        for note in (*(f"suspect: {each}" for each in self._named), f"help: {self._advice}"):
            error.add_note(note)
        error._context = _context(self._lost.scope, sent)
        return error

    def _headline(self) -> str:
        tool, reason = self._about["tool"], self._verdict.turn.reason
        details = [f"calling {quoted(tool)}"] if tool else []
        details += [f"ending in {reason}"] if reason else []
        details += [f"after {counted(self._attempts, 'attempt')}"] if self._attempts > 1 else []
        deed = f"{self._about['model']} {self._verdict.kind.headline}"
        return printable(", ".join([deed, *details]))


def _suspects(scope: Scope, failing: str | None) -> list[Finding]:
    found = [each for tool in scope.offered.tools for each in suspects(tool)]
    return sorted(
        found, key=lambda f: (f.tool != failing, f.rule != "keyword", f.rule == PRECAUTION)
    )


def _context(scope: Scope, sent: SentRequest) -> dict[str, Any]:
    """What `bisect` needs to put the request back into the application's names."""
    originals = {
        tool.plan.name: {"name": tool.plan.original_name, **tool.declaration.fields}
        for tool in scope.offered.tools
        if tool.wire_fields
    }
    context = {"api": sent.api, "resource": sent.resource, "originals": originals}
    return {**json.loads(json.dumps(context)), "policy": as_options(scope.guard.policy)}
