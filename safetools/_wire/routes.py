"""Which exchange an HTTP request is."""

import re
from typing import Any
from urllib.parse import unquote

from safetools._wire.exchange import Exchange
from safetools._wire.generate import BatchExchange, CacheExchange, GenerateExchange
from safetools._wire.guard import Guard
from safetools._wire.interactions import InteractionExchange
from safetools._wire.strays import check_strays, refuse_renames

_GENERATING = frozenset(
    {"generateContent", "streamGenerateContent", "countTokens", "computeTokens"}
)
_BATCHES = re.compile(r"(^|/)batches(/[^/:]+)?$|:batchGenerateContent$")
_INTERACTION = re.compile(r"(?:^|/)interactions(?:/(?P<id>[^/]+)(?:/(?P<below>[^/]+))?)?$")


def begin(guard: Guard, path: str, body: Any) -> Exchange:
    """Check a request and put it into wire names. Raises if it must not be sent."""
    if isinstance(body, dict):
        path = path.partition("?")[0]
        resource, _, verb = path.rpartition(":")
        if verb in _GENERATING:
            return GenerateExchange(guard, body, resource.rpartition("/")[2])
        if path.rpartition("/")[2] == "cachedContents":
            return CacheExchange(guard, body, "")
        if _BATCHES.search(path):
            return BatchExchange(guard, body)
        if interaction := _INTERACTION.search(path):
            interaction_id = interaction["id"] and unquote(interaction["id"])
            if interaction["below"] in (None, "cancel"):
                return InteractionExchange(guard, body, interaction_id)
            if interaction["below"] == "auth_tokens":  # whoever holds it will get the calls
                refuse_renames(guard, guard.memory.recall("interaction", interaction_id))
    check_strays(guard, body)
    return Exchange(body)
