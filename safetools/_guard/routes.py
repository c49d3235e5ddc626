"""Picks the exchange for an HTTP request, by its path."""

import re
from typing import Any
from urllib.parse import parse_qs, unquote

from safetools._base.errors import SchemaError
from safetools._base.fields import get
from safetools._base.turn import Api
from safetools._guard.exchange import Exchange, ObservedExchange
from safetools._guard.flow import Deadline
from safetools._guard.generate.batches import BatchExchange
from safetools._guard.generate.exchanges import CacheExchange, CountExchange, GenerateExchange
from safetools._guard.guard import Guard
from safetools._guard.interactions.exchange import InteractionExchange
from safetools._guard.untranslated import check_untranslated, refuse_renames

_BATCHES = re.compile(r"(^|/)batches(/[^/:]+)?$|:batchGenerateContent$")
_INTERACTION = re.compile(r"(?:^|/)interactions(?:/(?P<id>[^/]+)(?:/(?P<below>[^/]+))?)?$")


def begin(
    guard: Guard, path: str, body: Any, deadline: Deadline, *, is_automatic: bool = False
) -> Exchange:
    """Check a request and put it into wire names. Raises if it must not be sent.

    It `is_automatic` if the SDK's automatic function calling sends it.
    """
    if guard.observes:
        return ObservedExchange(guard, body, lambda: _exchange(guard, path, body, deadline))
    try:
        return _exchange(guard, path, body, deadline, is_automatic)
    except SchemaError as error:
        api: Api = "interactions" if _INTERACTION.search(path) else "generate"
        guard.note_refusal(error, api, str(get(body, "model") or path.rpartition(":")[0]))
        raise


def _exchange(
    guard: Guard, path: str, body: Any, deadline: Deadline, is_automatic: bool = False
) -> Exchange:
    if isinstance(body, dict):
        path, _, query = path.partition("?")
        resource, _, verb = path.rpartition(":")
        if verb in ("generateContent", "streamGenerateContent"):
            return GenerateExchange(guard, body, resource, deadline, is_automatic=is_automatic)
        if verb in ("countTokens", "computeTokens"):
            return CountExchange(guard, body, resource)
        if path.rpartition("/")[2] == "cachedContents":
            return CacheExchange(guard, body, str(body.get("model")))
        if _BATCHES.search(path):
            return BatchExchange(guard, body, resource)
        if interaction := _INTERACTION.search(path):
            interaction_id = interaction["id"] and unquote(interaction["id"])
            if interaction["below"] in (None, "cancel"):
                last_event_id = parse_qs(query).get("last_event_id", [None])[0]
                return InteractionExchange(guard, body, deadline, interaction_id, last_event_id)
            if interaction["below"] == "auth_tokens":  # whoever holds it will get the calls
                refuse_renames(guard.memory.recall("interaction", interaction_id))
    check_untranslated(guard, body)
    return Exchange(guard, body)
