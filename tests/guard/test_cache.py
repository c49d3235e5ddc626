import gc
import tracemalloc

import pytest

from safetools import Policy, SchemaNameError
from safetools._base.lru import Lru
from safetools._guard import checker

from support import ask, obj, tool


def test_a_declaration_that_is_changed_in_place_is_checked_again(gemini):
    client, declaration = gemini.guarded(), tool(obj({"a": obj("b")}))
    options = {"extra_body": {"tools": [{"functionDeclarations": [declaration]}]}}
    requests = (lambda: ask(client, declaration), lambda: ask(client, http_options=options))
    for request in requests:
        request()
    declaration["parameters_json_schema"]["properties"]["a"]["properties"]["in"] = {}
    for request in requests * 2:
        with pytest.raises(SchemaNameError):
            request()
    assert len(gemini.requests) == 2


@pytest.mark.parametrize("first", ["in", "b"])
def test_schemas_that_python_calls_equal_are_not_confused(gemini, first):
    client = gemini.guarded(auto_rename=True)
    for value, order in ((1, 1), (True, 1), (1.0, 1), (1.0, -1)):
        ask(client, tool(obj(*[first, "a"][::order], default=value)))
        expected = tool(obj(*[first.replace("in", "in_"), "a"][::order], default=value))
        assert repr(gemini.declarations()) == repr([expected])


@pytest.mark.parametrize("name", ["a", "in"])
@pytest.mark.slow
def test_memory_stays_within_the_bound(monkeypatch, name):
    monkeypatch.setattr(checker, "_CACHE_BYTES", bound := 1_000_000)
    monkeypatch.setattr("safetools._guard.known.first_time", lambda *identity: False)
    cache = checker.Checker(Policy(auto_rename=True))
    tracemalloc.start()
    try:
        for number in range(1500):
            declaration = tool(obj({f"p{n}": obj(name) for n in range(4)}), f"t{number}")
            cache.check([declaration], is_gemini=True)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert bound / 10 < held < bound  # both caches hold the same tools


def test_the_least_recently_used_goes_first():
    cache = Lru(3000)
    for key in "aba":
        cache.put(key, key, 1000)
    cache.get("b")
    cache.put("c", "c", 1000)
    cache.put("huge", "huge", 3000)
    assert [cache.get(key) for key in ("a", "b", "c", "huge")] == [None, "b", "c", None]
