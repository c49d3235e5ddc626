"""The exchanges of generate, its stream, token counts, caches and inline batches."""

import json
from typing import Any

from safetools._errors import MalformedCallError
from safetools._wire.collapse import MALFORMED, is_collapsed, report
from safetools._wire.contents import Candidates, plan_request
from safetools._wire.exchange import Exchange
from safetools._wire.fields import Json, each, edit, get, replace
from safetools._wire.guard import Guard, Scope
from safetools._wire.memory import token_key
from safetools._wire.plans import UNSEEN, Plans
from safetools._wire.rejection import add_notes
from safetools._wire.strays import check_strays


class GenerateExchange(Exchange):
    def __init__(self, guard: Guard, body: Json, model: str) -> None:
        self.body, self._scope = plan_request(guard, body)
        self._model = model
        self._guard = guard
        self._may_report = self._is_reported = False
        token = body.get("continuationToken")
        self._is_resumable = bool(token)
        open_call = guard.memory.streamed_calls.get(token_key(token)) if token else None
        self._candidates = Candidates(self._scope, open_call)

    def concerns(self, text: str) -> bool:
        self._may_report = not self._is_reported and MALFORMED in text
        if '"continuationToken"' in text:
            self._is_resumable = True
        elif '"functionCall"' not in text and '"function_call"' not in text:
            return self._may_report
        return self._may_report or self._guard.can_rename

    def translate(self, answer: Any) -> Any:
        if self._may_report and is_collapsed(answer):
            self._is_reported = True
            report(self._scope, self._model, answer)
        if not self._guard.can_rename:
            return answer
        answer = self._candidates.translate(answer)
        if self._is_resumable and (name := self._candidates.open_call):
            for candidate in each(answer, "candidates"):
                if token := candidate.get("continuationToken"):
                    self._guard.memory.streamed_calls.put(token_key(token), name, len(name))
        return answer

    def last_chunk(self, error: Exception) -> str | None:
        """Once it has a continuation token, the SDK takes any error for a dropped connection, and
        sends the request again. A finish reason stops it."""
        reason = MALFORMED if isinstance(error, MalformedCallError) else "OTHER"
        return (
            json.dumps({"candidates": [{"finishReason": reason}]}) if self._is_resumable else None
        )

    def explain(self, error: Exception) -> None:
        add_notes(error, self.body, self._scope)


class CacheExchange(GenerateExchange):
    def concerns(self, text: str) -> bool:
        return True

    def translate(self, answer: Any) -> Any:
        self._guard.memory.remember("cache", get(answer, "name"), self._scope.plans)
        return answer


class BatchExchange(Exchange):
    """Creates, gets or lists batches. Their answers come in the order of their requests."""

    _REQUESTS = ("batch", "inputConfig", "requests", "requests", "request")
    _OUTPUTS = (("metadata", "output", "inlinedResponses"), ("response", "inlinedResponses"))

    def __init__(self, guard: Guard, body: Json) -> None:
        self._guard = guard
        self._sent: list[Plans] = []
        check_strays(guard, edit(body, self._REQUESTS, lambda request: {}))
        self.body = edit(body, self._REQUESTS, self._request)

    def _request(self, request: Json) -> Json:
        request, scope = plan_request(self._guard, request)
        self._sent.append(scope.plans)
        return request

    def concerns(self, text: str) -> bool:
        return True

    def translate(self, answer: Any) -> Any:
        if self._sent:
            self._guard.memory.remember("batch", get(answer, "name"), *self._sent)
        return edit(edit(answer, ("operations",), self._batch), (), self._batch)

    def _batch(self, batch: Json) -> Any:
        sent = self._guard.memory.recall_all("batch", batch.get("name"))
        model = str(get(batch, "metadata", "model") or "").removeprefix("models/")
        collapsed: dict[int, Scope] = {}

        def translate(entries: Any) -> Any:
            answers = list(each(entries))
            plans = sent
            if len(sent) != len(answers):  # there is no telling which is which
                plans = [sent[0] if len(set(sent)) == 1 else UNSEEN] * len(answers)
            translated = []
            for index, answer in enumerate(answers):
                scope = Scope(self._guard, plans[index])
                if is_collapsed(answer.get("response")):
                    collapsed[index] = scope
                translated.append(edit(answer, ("response",), Candidates(scope).translate))
            return entries if translated == answers else translated

        for path in self._OUTPUTS:
            batch = edit(batch, path, lambda output: replace(output, "inlinedResponses", translate))
        for scope in collapsed.values():  # raising would keep all the other answers from the caller
            report(scope, model, None, may_raise=False)
        return batch
