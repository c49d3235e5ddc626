"""`safetools report`."""

import contextlib
import gzip
import json
import random
import time
import tracemalloc
from pathlib import Path

import pytest

from safetools import SafetoolsError
from safetools._report.counts import Counts
from safetools._report.statistics import Sample, compare, interval, p_value
from safetools._report.summary import summary
from safetools.testing import Call, Collapse

from support import ROOT, ask, obj, run, tool

pytestmark = pytest.mark.usefixtures("project")


def line(outcome="called", names="unsafe", **fields):
    """Format version 1, written out, since every later release must read it."""
    turn = {"version": 1, "type": "turn", "time": 1.5, "api": "generate", "model": "m"}
    turn |= {"response_id": None, "outcome": outcome, "finish_reason": None, "tools": ["send"]}
    turn |= {"is_lost": outcome not in ("called", "answered", "blocked"), "names": names}
    return json.dumps(turn | {"attempt": 1, "retried": False, "tokens": None} | fields) + "\n"


def turns(lost, count, names="unsafe", kind="malformed", start=0, **fields):
    """A turn a second, with the losses spread evenly."""
    outcomes = (kind if n * lost % count < lost else "called" for n in range(count))
    return "".join(line(each, names, time=start + n, **fields) for n, each in enumerate(outcomes))


def report(text, *flags):
    Path("turns.jsonl").write_text(text, "utf-8")
    return run("report", "turns.jsonl", *flags)


def figures(text):
    return json.loads(report(text, "--format", "json").stdout)


def test_the_statistics_are_those_of_the_textbooks():
    assert interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998
    assert interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert p_value(4, 4, 0, 4) == p_value(0, 4, 4, 4) == pytest.approx(2 / 70)  # the tea taster
    assert p_value(3, 4, 1, 4) == pytest.approx(34 / 70)
    assert p_value(0, 9, 0, 5) == p_value(500_000, 10**6, 500_000, 10**6) == 1


def test_a_group_has_its_kinds_and_what_retries_won_back_and_cost():
    given_up = {"retried": True, "tokens": 100}
    text = line("empty", **given_up) + line(attempt=2, tokens=7) + line("blocked")
    text += line("leaked", **given_up) + line("empty", attempt=2, tools=[]) + line(names="clean")
    unsafe, clean = figures(text)["groups"]
    assert unsafe == {
        "model": "m",
        "label": "",
        "names": "unsafe",
        "turns": 5,
        "lost": 3,
        "share": 0.6,
        "interval": list(interval(3, 5)),
        "kinds": {"empty": 2, "leaked": 1},
        "first_attempts": 3,
        "first_attempts_lost": 2,
        "retries": 2,
        "won_back": 1,
        "still_lost": 1,
        "retry_tokens": 200,
    }
    assert (clean["turns"], clean["lost"]) == (1, 0)
    row = report(text).stdout.splitlines()[1]
    assert " ".join(row.split()) == "m unsafe 3 2 (66.7%) 1 1 (33.3%) 200"


def retried(count, kind, then, **fields):
    given_up = {"retried": True, **fields}
    return "".join(
        line(kind, time=10 * n, **given_up) + line(then, time=10 * n, attempt=2, **fields)
        for n in range(count)
    )


ADVICE = {
    "No turn is recorded": "",
    "None of 300 turns was lost, so the true share is likely under 1.3%": turns(0, 300),
    "9 of 50 requests were still lost: guard it with --auto-rename": turns(9, 50),
    "100 of 100 requests were still lost": turns(100, 100, "renamed", "altered"),
    "let the guard retry": turns(9, 50, "clean"),
    "allow more output tokens": turns(9, 50, "unsafe", "stopped"),
    "the unsafe names that are still sent": turns(9, 50, label="guard auto_rename"),
    "run with --incidents": retried(9, "malformed", "malformed", names="renamed"),
    "give the tools and a failing prompt": turns(9, 50, "clean", api="live"),
    "59 of 600 requests were still lost: guard it": (  # after going back from b to a
        turns(29, 200, label="a")
        + turns(0, 200, label="b", start=200)
        + turns(30, 200, label="a", start=400)
    ),
    "run with --incidents FOLDER": turns(9, 50, "clean", "leaked", label="guard"),
    "find out why it has stopped calling": turns(30, 100) + line("answered", "renamed") * 100,
    "nothing is left to cure": retried(9, "empty", "called"),
    "cannot tell the rename": turns(3, 5) + turns(0, 5, "renamed"),
    "fewer of its calls with the rename than with unsafe names (1.0% against 20.0%): keep": (
        turns(40, 200) + turns(2, 200, "renamed")
    ),
    "more of its calls with b than with a (20.0% against 1.0%): go back": (
        turns(40, 200, label="b", start=200) + turns(2, 200, label="a")
    ),
    "the same share of its calls with b as with a (2.0% against 2.0%): let the guard retry": (
        turns(400, 20_000, "clean", label="a") + turns(400, 20_000, "clean", label="b", start=1)
    ),
}


@pytest.mark.parametrize("words", ADVICE)
def test_the_last_sentence_claims_what_the_counts_support_and_advises_what_can_help(words):
    assert words in report(ADVICE[words]).stdout.splitlines()[-1]


def verdicts(seed, count, rates, run_length=1, copies=1):
    """What the report says of two simulated deploys, whose losses come in runs."""
    chance, counts = random.Random(seed), Counts()
    for side, (names, rate) in enumerate(zip(("unsafe", "renamed"), rates, strict=True)):
        healthy, lost = (json.loads(line(each, names, label=names)) for each in ("called", "empty"))
        now, left = 1.7e9 + side * 1e6, 0
        for _ in range(count):
            left = left or run_length * (chance.random() < rate / run_length)
            now += chance.expovariate(1)
            for _ in range(copies):
                counts._add_turn({**(lost if left else healthy), "time": now})
            left = max(left - 1, 0)
    result = summary(counts)
    return {result["changes"][0]["loses"], result["comparisons"][0]["renamed_loses"]}


@pytest.mark.slow
@pytest.mark.parametrize(("run_length", "copies"), [(1, 1), (3, 1), (10, 1), (1, 2)])
@pytest.mark.parametrize(("count", "rate"), [(200, 0.2), (2000, 0.02)])
def test_with_no_true_difference_at_most_1_percent_claim_one(count, rate, run_length, copies):
    trials = (verdicts(seed, count, [rate] * 2, run_length, copies) for seed in range(500))
    claims = sum(bool(each & {"fewer", "more"}) for each in trials)
    print("claims", count, rate, run_length, copies, claims)
    assert claims <= 5


@pytest.mark.slow
def test_a_real_difference_is_seen_and_equal_shares_are_the_same():
    seen = sum(verdicts(seed, 2000, [0.08, 0.01]) == {"fewer"} for seed in range(500))
    print("seen", seen)
    assert seen >= 495
    assert all(verdicts(seed, 100_000, [0.03, 0.03]) == {"the same"} for seed in range(10))


AFTER = {"names": "renamed", "label": "b"}


@pytest.mark.parametrize(
    "after",
    [
        "".join(line("answered", time=n, **AFTER) for n in range(1000)),
        "".join(line("blocked", time=n, **AFTER) for n in range(1000)),
        turns(300, 1000, **AFTER)
        + "".join(line("answered", time=n / 9, **AFTER) for n in range(9000)),
        *(
            turns(0, 700, **AFTER) + retried(300, "malformed", then, **AFTER)
            for then in ("answered", "blocked", "malformed")
        ),
        turns(300, 1000, retried=True, **AFTER),  # whose retries failed on the network
    ],
    ids=range(7),
)
def test_no_prose_block_or_retry_makes_an_unchanged_rate_look_like_a_cure(after):
    result = figures(turns(300, 1000, label="a", start=-1000) + after)
    assert result["changes"] == [
        {"model": "m", "before": "a", "after": "b", "loses": "cannot tell"}
    ]
    assert result["comparisons"][0]["renamed_loses"] == "cannot tell"


@pytest.mark.parametrize(("kind", "then"), [("malformed", "called"), ("empty", "answered")])
def test_what_retries_win_is_a_change_and_no_credit_to_the_rename(kind, then):
    healthy = "".join(line(time=n * 10 / 9, **AFTER) for n in range(900))
    result = figures(
        turns(100, 1000, label="a", start=-1000) + healthy + retried(100, kind, then, **AFTER)
    )
    assert result["changes"][0]["loses"] == "fewer"
    assert result["comparisons"][0]["renamed_loses"] == "cannot tell"
    assert [(g["first_attempts_lost"], g["still_lost"]) for g in result["groups"]] == [
        (100, 100),
        (100, 0),
    ]


def test_the_default_label_tells_observing_from_guarding_and_one_policy_from_another(gemini):
    settings = [
        {"observe": True},
        {},
        {"auto_rename": True},
        {"retry_malformed": 0},
        {"label": "v4"},
    ]
    settings += [{"rename": {"filter": alias}} for alias in ("filter_", "where")]
    for options in settings:
        ask(gemini.guarded(record="seen.jsonl", **options), tool())
    labels = [each["label"] for each in figures(Path("seen.jsonl").read_text())["groups"]]
    assert labels[:5] == ["observe", "guard", "guard auto_rename", "guard retry_malformed=0", "v4"]
    assert len(labels) == 7


def test_a_recent_surge_shows_as_does_since():
    start = time.time() - 100_000
    text = turns(0, 1000, start=start) + turns(20, 20, start=time.time() - 60)
    assert "Lately, m lost 20 of its last 20 requests" in report(text).stdout
    assert "20 of 20 requests were still lost" in report(text, "--since", "1h30m").stdout
    assert "20 of 1,020" in report(text, "--since", "2001-01-01").stdout
    assert report(text, "--since", "soon").exit_code == 2
    assert "Lately" not in report(turns(20, 1020)).stdout


def test_the_other_lines_of_a_pods_log_are_passed_over():
    others = [
        '{"level": "info", "version": "1.4.2"}',
        '{"version": 2, "type": "audit"}',
        "GET /",
        "[]",
    ]
    others += ["[" * 9999, "\0", "{"]
    prefixed = f"[pod/app-1] 2026-12-01T09:00:00Z {line()}"
    result = figures(
        "\n".join([*others, prefixed, line("empty", retried=True, tokens=float("inf"))])
    )
    assert (result["groups"][0]["turns"], result["torn_lines"]) == (2, 0)


def test_a_file_that_is_cut_off_gives_the_figures_so_far():
    Path("cut.gz").write_bytes(gzip.compress(turns(100, 5000).encode())[:-900])
    done = run("report", "cut.gz")
    assert done.exit_code == 0 and "cut.gz is cut off" in done.stdout and "MODEL" in done.stdout


@pytest.mark.parametrize("more", ["", turns(1, 5, label="new", start=2e9)], ids=["alone", "mixed"])
def test_a_record_of_release_0_3_0_gives_the_counts_that_it_gave_then(more):
    then = json.loads((ROOT / "tests/report/record-0.3.0.report.json").read_text())
    now = figures((ROOT / "tests/report/record-0.3.0.jsonl").read_text() + more)
    old_groups = [group for group in now["groups"] if not group["label"]]
    assert [{key: g[key] for key in then["groups"][0]} for g in old_groups] == then["groups"]
    assert all(now[key] == then[key] for key in ("findings", "refusals", "torn_lines"))
    assert more or now["tools"] == then["tools"]


def test_findings_come_with_the_policy_that_settles_them(gemini):
    client = gemini.guarded(observe=True, record="seen.jsonl")
    gemini.script(Collapse())
    bound = tool(obj("in", patternProperties={"_$": {"type": "integer"}}), "bound")
    ask(client, tool(obj("id", "from"), "send"), bound)
    found = json.loads(run("report", "seen.jsonl", "--format", "json").stdout)["findings"]
    assert [(each["tool"], each["path"], each["settled_by"]) for each in found] == [
        ("send", "from", ["--auto-rename"]),
        ("bound", "in", []),
        ("send", "id", ["--auto-rename", "--ignore reserved-word"]),
    ]
    assert "bound: in\n  help: change the declaration" in run("report", "seen.jsonl").stdout


@pytest.mark.parametrize(
    "torn",
    [
        *(line()[:40] + "\n", line()[:40], line()[:5], line()[:20], line(time=float("inf"))),
        *(line(attempt=None), line("empty", tools=1), '{"version": 1, "type": "turn"}\n'),
    ],
    ids=range(8),
)
def test_a_torn_line_is_skipped_and_counted_and_takes_no_other_with_it(torn):
    result = figures(line() + torn + line())
    assert (result["groups"][0]["turns"], result["torn_lines"]) == (2, 1)
    assert "Skipped 1 torn line." in report(line() + torn).stdout


def test_files_are_read_as_people_keep_them():
    Path("a.jsonl").write_bytes(b"\xef\xbb\xbf" + (line() + "\n").replace("\n", "\r\n").encode())
    Path("a.1.gz").write_bytes(gzip.compress((line() + line(type="a later kind")).encode()))
    done = run("report", "a.jsonl", "a.1.gz", "./a.jsonl", "-", "--format", "json", input=line())
    result = json.loads(done.stdout)
    assert (result["groups"][0]["turns"], result["torn_lines"]) == (3, 0)


def test_what_cannot_be_read_is_an_error_that_says_where():
    done = report(line() + line(version=2))
    assert (done.exit_code, done.stdout) == (2, "")
    assert 'turns.jsonl:2: this line has format version "2"' in done.stderr
    for file in ("bad.yaml", "good.json", "missing.jsonl"):
        done = run("report", file)
        assert done.exit_code == 2 and file in done.stderr


@pytest.mark.parametrize("format_name", ["text", "json"])
def test_names_stay_text(format_name):
    name = "::error::a\n\x1b[2J##[error]\ud800"
    finding = dict.fromkeys(("rule", "severity", "tool", "name", "path", "alias_cures"), name)
    text = turns(40, 40, model=name, tools=[name]) + turns(0, 40, "renamed", model=name)
    text += line(name, name, attempt=2) + line(type="finding", **finding)
    output = report(text + line(type="refusal", error=name, tool=name), "--format", format_name)
    assert not any(each in output.stdout for each in ("\x1b", "##[", "\n::", "a\n"))
    assert output.stdout.count("[2J") >= 7


@pytest.mark.slow
def test_memory_does_not_grow_with_the_turns():
    def peak(count):
        tracemalloc.start()
        Counts().read("", (line("empty", tools=[f"made_up_{n}"], time=n) for n in range(count)))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(63_000) < 1.5 * peak(21_000)


def test_a_log_pipeline_may_write_whole_numbers_with_a_point():
    (group,) = figures(line("empty", version=1.0, attempt=1.0, retried=True, tokens=7.0))["groups"]
    assert (group["first_attempts"], group["retry_tokens"]) == (1, 7)


@pytest.mark.parametrize("count", [4, 5])
def test_a_few_uneven_blocks_give_a_false_verdict_in_at_most_1_percent(count):
    chance = random.Random(count)

    def side():
        sizes = (5 + int(chance.lognormvariate(5, 1)) for _ in range(count))
        return Sample([(round(size * chance.betavariate(2, 18)), size) for size in sizes])

    claims = sum(compare(side(), side(), 0.01)[0] in ("fewer", "more") for _ in range(2000))
    assert claims <= 20


def test_the_level_is_shared_among_the_comparisons():
    pair = turns(30, 300, "clean", label="a") + turns(11, 300, "clean", label="b", start=300)
    others = "".join(turns(1, 9, "clean", label=str(n % 2), model=f"m{n // 2}") for n in range(18))
    assert [figures(each)["changes"][0]["loses"] for each in (pair, pair + others)] == [
        "fewer",
        "cannot tell",
    ]


def test_each_request_is_followed_through_its_own_attempts():
    text = retried(50, "malformed", "answered") + retried(50, "empty", "called")
    assert "50 of 100 requests were still lost" in report(text).stdout
    crossed = line("empty", retried=True) + line("leaked", retried=True)
    crossed += line("answered", attempt=2, first="empty") + line(attempt=2, first="leaked")
    assert figures(crossed)["groups"][0]["still_lost"] == 0


def test_a_retry_that_is_blocked_or_discarded_has_won_nothing(gemini):
    history = [
        {"role": "model", "parts": [{"function_call": {"name": "t"}}]},
        {"role": "user", "parts": [{"function_response": {"name": "t", "response": {}}}]},
    ]
    for retry in (Collapse("blocked"), Call("t")):
        gemini.script(Collapse(), retry)
        ask(gemini.guarded(record="seen.jsonl"), tool(), contents=history)
    (group,) = figures(Path("seen.jsonl").read_text())["groups"]
    assert (group["retries"], group["won_back"], group["still_lost"]) == (2, 0, 2)


def test_a_request_that_the_guard_refuses_has_failed_and_the_conclusion_begins_there(gemini):
    for options in ({"observe": True}, {}):
        client = gemini.guarded(record="seen.jsonl", **options)
        for name in ("from", "to") * 40:
            with contextlib.suppress(SafetoolsError):
                ask(client, tool(obj(name)))
    result = figures(Path("seen.jsonl").read_text())
    assert sum(group["still_lost"] for group in result["groups"]) == 80
    assert result["changes"][0]["loses"] != "fewer"
    assert result["conclusion"].startswith("The guard refused 40 of 80 requests.")
    assert "--auto-rename" in result["conclusion"]


def test_so_has_one_whose_answer_cannot_be_translated(gemini):
    gemini.script(Call("t", {"in": "a", "in_": "b"}))
    with pytest.raises(SafetoolsError):
        ask(gemini.guarded(auto_rename=True, record="seen.jsonl"), tool(obj("in")))
    result = figures(Path("seen.jsonl").read_text())
    assert "1 of 1 requests were still lost" in result["conclusion"]


def test_an_earlier_record_that_only_names_its_refusals_says_so():
    text = turns(0, 9) + line(type="refusal", error="SchemaNameError", tool="send")
    assert figures(text)["conclusion"].startswith("The guard refused requests")


def test_another_programs_lines_with_a_version_and_a_type_are_passed_over():
    others = '{"version": 1, "type": "http"}\n{"version": 2, "type": "turn", "player": "a"}\n'
    result = figures(others + line())
    assert (result["groups"][0]["turns"], result["torn_lines"]) == (1, 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("app-json.log", json.dumps({"log": line(), "stream": "stdout"}).encode()),
        ("turns.gz.1", gzip.compress(line().encode(), mtime=0)),
        ("powershell.jsonl", line().replace("\n", "\r\n").encode("utf-16")),
    ],
    ids=["docker", "rotated", "utf-16"],
)
def test_a_record_is_read_as_other_programs_keep_it(name, content):
    Path(name).write_bytes(content)
    assert json.loads(run("report", name, "--format", "json").stdout)["groups"][0]["turns"] == 1


def rejection(**fields):
    about = {"version": 1, "type": "rejection", "time": time.time(), "api": "generate"}
    about |= {"model": "m", "label": "", "names": "unsafe", "faults": [], "has_functions": True}
    return json.dumps(about | fields) + "\n"


def test_a_400_is_a_lost_call_only_where_functions_were_offered():
    found = figures(rejection() + rejection(has_functions=False))
    assert (found["groups"][0]["still_lost"], found["rejections"][0]["stood"]) == (1, 2)


def test_since_leaves_out_earlier_400s_too():
    done = report(rejection(time=1.5) + rejection(), "--since", "1h", "--format", "json")
    assert json.loads(done.stdout)["rejections"][0]["stood"] == 1


def log_entry(number, text, payload):
    """A line as Cloud Logging keeps it: with floats for numbers, and its `severity` lifted out."""
    fields = json.loads(text, parse_int=float)
    entry = {"timestamp": f"2026-12-01T09:{number // 60:02}:{number % 60:02}Z", "insertId": "i"}
    if payload == "textPayload":
        return entry | {payload: text}
    return entry | {"severity": fields.pop("severity", "default").upper(), payload: fields}


@pytest.mark.parametrize("payload", ["jsonPayload", "textPayload"])
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("form", ["lines", "array", "array on one line"])
def test_cloud_loggings_export_gives_the_same_report(payload, order, form):
    finding = {"version": 1, "type": "finding", "rule": "keyword", "severity": "error"}
    text = "".join(
        json.dumps(finding | {"tool": name, "name": "in", "path": "in", "alias_cures": True})
        + f'\n{{"version": 1, "type": "refusal", "error": "SchemaError", "tool": "{name}"}}\n'
        + line(kind, tools=[name], retried=True, tokens=9)
        + line("answered", attempt=2, first=kind)
        + rejection(time=2, label=name, faults=[kind, "other"])
        + rejection(time=3, label="a", faults=[name])
        for name, kind in [("b", "leaked"), ("a", "empty")]
    )
    text += turns(20, 100, start=10) + turns(1, 100, "renamed", start=200, label="v2")
    entries = [log_entry(n, each, payload) for n, each in enumerate(text.splitlines())][::order]
    entries += [{"textPayload": "Started."}, {"jsonPayload": {"message": "Started."}}]
    export = json.dumps(entries, sort_keys=True, indent=2 if form == "array" else None)
    if form == "lines":
        export = "".join(json.dumps(each, sort_keys=True) + "\n" for each in entries)
    assert report(export).stdout == report(text).stdout
    assert figures(export) == figures(text)


def test_an_export_that_is_cut_off_is_named_with_its_line():
    done = report(json.dumps([log_entry(0, line(), "jsonPayload")] * 2, indent=2)[:-30])
    assert done.exit_code == 2 and "turns.jsonl:45: this JSON array is cut off" in done.stderr


@pytest.mark.parametrize(
    "damage", [{"type": "TURN"}, {"type": " turn"}, {"type": "turn."}, {"version": "1"}], ids=str
)
def test_a_turn_whose_type_or_version_is_damaged_counts_as_torn(damage):
    found = figures(line() + line("malformed", **damage))
    assert (found["groups"][0]["turns"], found["torn_lines"]) == (1, 1)
