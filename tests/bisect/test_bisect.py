import itertools
import json
import pickle
import runpy

import pytest
from google.genai import errors

import safetools
from safetools._bisect.search import Search, expected_calls
from safetools._tools.shapes import read_tools
from safetools.testing import Failure, FakeGemini

from support import ROOT, ask, declared_names, obj, tool


def tools(count, **guilty):
    """Tools with three properties. `t4=("a", "in", "c")` sets those of one."""
    return [tool(obj(*guilty.get(f"t{n}", "abc")), f"t{n}") for n in range(count)]


def three_with(name, at):
    return [name if index == at else other for index, other in enumerate(("a", "id", "c"))]


def bisect(gemini, declarations, client=None, **options):
    diagnosis = safetools.bisect(
        client or gemini.client(), model="m", contents="go", tools=declarations, **options
    )
    assert diagnosis.calls == len(gemini.requests)
    return diagnosis


def search(declarations, fails):
    """The same search with no server, for the cases that take many runs."""
    names = [list(declared_names(each)) for each in declarations]

    def send(indexes, rename):
        return fails({rename.get(name, name) for index in indexes for name in names[index]})

    return Search(read_tools(declarations).declarations, send, 100).run(5)


@pytest.mark.parametrize(("place", "at"), list(itertools.product(range(9), range(3))))
def test_a_keyword_among_nine_tools(gemini, place, at):
    diagnosis = bisect(gemini, tools(9, **{f"t{place}": three_with("in", at)}))
    assert (diagnosis.outcome, diagnosis.tools, diagnosis.properties) == (
        "found",
        (f"t{place}",),
        ("in",),
    )
    assert diagnosis.rename == {"in": "in_"}
    assert diagnosis.calls <= 13


@pytest.mark.parametrize(("place", "at"), [(0, 0), (300, 1), (511, 2)])
def test_an_unknown_name_among_512_tools(place, at):
    with FakeGemini(trigger={"zork"}) as gemini:
        diagnosis = bisect(gemini, tools(512, **{f"t{place}": three_with("zork", at)}))
    assert (diagnosis.tools, diagnosis.rename) == ((f"t{place}",), {"zork": "zork_"})
    assert diagnosis.calls <= 20


def test_the_counts_hold_at_other_positions():
    for place in [*range(0, 512, 23), 1, 255, 256, 510]:
        declarations = tools(512, **{f"t{place}": three_with("zork", place % 3)})
        diagnosis = search(declarations, lambda names: "zork" in names)
        assert diagnosis.tools == (f"t{place}",)
        assert diagnosis.calls <= min(20, expected_calls(read_tools(declarations).declarations, 5))
    for one, other in itertools.combinations([0, 1, 2, 15, 16, 31, 32, 33, 47, 62, 63], 2):
        pair = {f"t{one}": ["p", "q", "r"], f"t{other}": ["x", "y", "z"]}
        culprits = {"pqr"[one % 3], "xyz"[other % 3]}
        diagnosis = search(tools(64, **pair), culprits.issubset)
        assert diagnosis.tools == tuple(pair)
        assert diagnosis.calls <= 30


def test_two_tools_that_fail_only_together():
    with FakeGemini(
        trigger=lambda sent: {"t7", "t50"} <= {each["name"] for each in sent}
    ) as gemini:
        diagnosis = bisect(gemini, tools(64, t50="xyz"))
    assert (diagnosis.outcome, diagnosis.tools, diagnosis.rename) == ("found", ("t7", "t50"), {})
    assert "no rename" in str(diagnosis)
    assert diagnosis.calls <= 30


@pytest.mark.parametrize(
    ("rate", "background", "least", "most_innocent"),
    [(0.7, 0.02, 0.9, 0.01), (0.3, 0.02, 0.6, 0.01), (0.2, 0.2, 0, 0.02)],
)
@pytest.mark.slow
def test_a_flaky_fault_is_found_and_an_innocent_tool_hardly_ever(
    rate, background, least, most_innocent
):
    shares = runpy.run_path(ROOT / "benchmarks/bisecting.py")["shares"](rate, background)
    assert shares["tool"] >= least
    assert shares["innocent"] < most_innocent
    assert shares["false cure"] < 0.01


@pytest.mark.parametrize("collapse", ["malformed", "malformed-response", "leaked"])
def test_every_kind_of_collapse_counts_also_when_it_is_flaky(collapse):
    with FakeGemini(failure_rate=0.7, noise=0.02, collapse=collapse) as gemini:
        diagnosis = bisect(gemini, tools(9, t4=["a", "in"]))
    assert (diagnosis.outcome, diagnosis.tools, diagnosis.rename) == (
        "found",
        ("t4",),
        {"in": "in_"},
    )


def test_the_cure_works_in_a_guarded_client(gemini):
    declarations = [tool(obj({"mail": {"items": obj("from", "to", "in", "in_")}}))]
    diagnosis = bisect(
        gemini, declarations, gemini.guarded(on_malformed="raise", retry_malformed=2)
    )
    assert diagnosis.properties == ("mail[].from", "mail[].in")
    assert 'GuardedClient(rename={"from": "from_", "in": "in__"})' in str(diagnosis)
    assert pickle.loads(pickle.dumps(diagnosis)) == diagnosis
    assert ask(gemini.guarded(rename=diagnosis.rename), *declarations).function_calls


PRODUCTION = [tool(obj("from"), "send"), tool(obj("filter"), "search")]


@pytest.mark.parametrize("is_installed", [False, True])
def test_the_clients_renames_apply_first(is_installed):
    with FakeGemini(trigger={"from", "filter"}) as gemini:
        if is_installed:
            safetools.install(auto_rename=True)
        client = gemini.client() if is_installed else gemini.guarded(auto_rename=True)
        diagnosis = bisect(gemini, PRODUCTION, client)
    assert (diagnosis.tools, diagnosis.rename) == (("search",), {"filter": "filter_"})
    assert '"from"' not in str([json.dumps(request.body) for request in gemini.requests])


def test_a_healthy_service_costs_ten_requests(gemini):
    diagnosis = bisect(gemini, PRODUCTION, gemini.guarded(auto_rename=True))
    assert (diagnosis.outcome, diagnosis.calls) == ("not-reproduced", 10)


@pytest.mark.parametrize(
    ("policy", "name", "trigger"),
    [
        ({"case": "camel"}, "page_size", "pageSize"),
        ({"rename": {"in": "within"}}, "in", "within"),
        ({"auto_rename": True}, "$top", "top_"),
    ],
)
def test_the_rename_can_be_pasted_into_any_policy(policy, name, trigger):
    declarations = [tool(obj("a", name), "guilty"), tool(obj("b"))]
    with FakeGemini(trigger={trigger}) as gemini:
        diagnosis = bisect(gemini, declarations, gemini.guarded(**policy))
        assert diagnosis.properties == (name,)
        cured = gemini.guarded(**policy | {"rename": diagnosis.rename})
        assert name in ask(cured, *declarations).function_calls[0].args


def test_declarations_are_sent_as_they_are_given():
    given = {"name": "t", "parameters": obj("a", "id", additionalProperties=False)}
    with FakeGemini(trigger=lambda sent: any("parameters" in each for each in sent)) as gemini:
        assert bisect(gemini, [given]).tools == ("t",)


def test_a_cure_that_was_luck_is_withdrawn():
    passes = iter([False])
    diagnosis = search(
        tools(2, t1=["zz"]), lambda names: "zz" in names or ("zz_" in names and next(passes, True))
    )
    assert (diagnosis.tools, diagnosis.rename) == (("t1",), {})


def test_names_that_the_guard_would_still_refuse_are_mentioned(gemini):
    assert bisect(gemini, tools(2, t0=["in", "id"])).remark.endswith("allowed: id")


def test_running_out_of_calls_with_no_pass_seen_names_no_tool():
    with FakeGemini(trigger=lambda sent: True) as gemini:
        assert bisect(gemini, tools(4), max_calls=9).tools == ()


def test_a_second_culprit_is_mentioned(gemini):
    assert "bisect again" in bisect(gemini, tools(4, t0=["in"], t3=["for"])).remark


@pytest.mark.parametrize(
    ("fake", "outcome"),
    [
        ({"trigger": ()}, "not-reproduced"),
        ({"trigger": (), "noise": 0.5}, "intermittent"),
        ({"trigger": lambda sent: True}, "not-reproduced"),
    ],
)
def test_other_outcomes_name_no_tool(fake, outcome):
    with FakeGemini(**fake) as gemini:
        diagnosis = bisect(gemini, tools(4, t1=["in"]))
    assert (diagnosis.outcome, diagnosis.tools) == (outcome, ())


@pytest.mark.parametrize("limit", [0, 3, 7, 10])
def test_max_calls_is_never_passed(gemini, limit):
    diagnosis = bisect(gemini, tools(9, t5=["in"]), max_calls=limit)
    assert (diagnosis.outcome, diagnosis.calls) == ("out-of-calls", limit)


@pytest.mark.parametrize("status", [429, 503])
def test_an_api_error_is_no_verdict(gemini, status):
    gemini.script("fine", Failure(status))
    client = gemini.client(http_options={"retry_options": {"attempts": 1}})
    with pytest.raises(errors.APIError) as caught:
        bisect(gemini, tools(9), client)
    assert caught.value.__notes__ == [
        "safetools.bisect stopped after 1 trial\n  confirm: 9 tools: passed"
    ]


@pytest.mark.parametrize(("limit", "sent"), [(None, 32_768), (50, 50)])
def test_the_experiment_is_controlled(gemini, limit, sent):
    def dangerous(a: str):
        raise AssertionError("a tool was run")

    choice = {
        "function_calling_config": {"mode": "ANY", "allowed_function_names": ["dangerous", "t3"]}
    }
    settings, seen = {"tool_config": choice, "max_output_tokens": limit}, []
    declarations = [dangerous, *tools(4, t3=["in"]), {"google_search": {}}]
    diagnosis = bisect(gemini, declarations, config=settings, on_call=seen.append)
    assert (diagnosis.tools, tuple(seen)) == (("t3",), diagnosis.trials)
    for request, trial in zip(gemini.requests, seen, strict=True):
        body = request.body
        assert body["generationConfig"]["maxOutputTokens"] == sent
        assert {"googleSearch": {}} in body["tools"]
        assert set(
            body["toolConfig"]["functionCallingConfig"].get("allowedFunctionNames", ())
        ) <= set(trial.tools)


def test_reproduces_replaces_the_test(gemini):
    def reproduces(response):
        return any(call.name == "t2" for call in response.function_calls or ())

    assert bisect(gemini, tools(4), reproduces=reproduces).tools == ("t2",)


def test_a_rename_that_fails_once_by_chance_is_still_found():
    chance = iter([True])

    def fails(indexes, rename):
        return bool(indexes) and (not rename or next(chance, False))

    search = Search(read_tools(tools(1, t0=["filter"])).declarations, fails, 100)
    assert search.run(5).rename
