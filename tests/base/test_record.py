"""The file that `record=` writes."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest

from safetools import GuardedClient, SchemaNameError, TranslationError, Turn
from safetools._base.record import recorder
from safetools._client.settings import launchers_keywords
from safetools.testing import Call, Collapse

from support import ask, events, obj, python, recorded, tool

SEND = tool(obj("from"), "send")
TURN = Turn(1.0, "generate", "m", "r", "called", False, "STOP", ("send",), 1, False, 7, "clean")
posix = pytest.mark.skipif(os.name != "posix", reason="about POSIX files")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "turns.jsonl"


def test_a_line_is_the_turn_with_a_version_and_holds_nothing_that_was_said(gemini, file):
    turns = []
    client = gemini.guarded(auto_rename=True, record=file, on_turn=turns.append, retry_malformed=1)
    gemini.script(Collapse(), ["secret", Call("send", {"from_": "secret"})])
    ask(client, SEND, contents="secret")
    assert recorded(file) == [
        {
            "version": 1,
            "type": "turn",
            **dataclasses.asdict(turn),
            "tools": ["send"],
            "mends": [],
            **more,
        }
        for turn, more in zip(turns, [{}, {"first": "malformed", "is_taken": True}], strict=True)
    ]
    assert len(turns) == 2 and "secret" not in file.read_text()


def test_each_distinct_finding_and_refusal_has_one_line(gemini, file):
    for _ in range(2):
        with pytest.raises(SchemaNameError):
            ask(gemini.guarded(record=file), SEND)
        gemini.script(Call("send", {"from": "secret", "from_": "b"}))
        with pytest.raises(TranslationError):
            ask(gemini.guarded(record=str(file), auto_rename=True), SEND)
    about = {"rule": "keyword", "severity": "error", "tool": "send", "name": "from", "path": "from"}
    names = [line["names"] for line in recorded(file) if line["type"] == "refused"]
    assert names == ["unsafe", "renamed"] * 2
    assert [line for line in recorded(file) if "time" not in line] == [
        {"version": 1, "type": "finding", **about, "alias_cures": True},
        {"version": 1, "type": "refusal", "error": "SchemaNameError", "tool": "send"},
        {"version": 1, "type": "refusal", "error": "TranslationError", "tool": "send"},
    ]


def test_a_path_that_cannot_be_written_fails_at_the_start(tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "turns.jsonl"):
        with pytest.raises(OSError, match=tmp_path.name):
            GuardedClient(api_key="k", record=path)


def test_the_file_stays_the_same_when_the_directory_changes(gemini, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = gemini.guarded(auto_rename=True, record="turns.jsonl")
    monkeypatch.chdir(tmp_path.parent)
    ask(client, SEND)
    assert len(recorded(tmp_path / "turns.jsonl")) == 1


def move(file):
    file.rename(file.with_suffix(".1"))


def move_and_create(file):
    move(file)
    file.touch()


def copy_and_truncate(file):
    shutil.copy(file, file.with_suffix(".1"))
    file.write_bytes(b"")


@posix
@pytest.mark.parametrize("rotate", [move, move_and_create, copy_and_truncate])
def test_after_rotation_the_new_file_has_the_findings_too(gemini, file, logs, rotate):
    client = gemini.guarded(observe=True, record=file)
    ask(client, SEND)
    rotate(file)
    ask(client, SEND)
    for each in (file, file.with_suffix(".1")):
        assert [line["type"] for line in recorded(each)] == ["finding", "turn"]
    assert not events(logs, "record_failed")


@posix
@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_deleted_file_costs_one_event_and_no_request(gemini, file, logs, whole_folder):
    client = gemini.guarded(auto_rename=True, record=file)
    shutil.rmtree(file.parent) if whole_folder else file.unlink()
    assert all(ask(client, SEND).function_calls for _ in range(3))
    assert ask(gemini.guarded(auto_rename=True, record=file), SEND).function_calls
    file.parent.mkdir(exist_ok=True)
    ask(client, SEND)
    assert len(recorded(file)) == (1 if whole_folder else 5)
    assert len(events(logs, "record_failed")) == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_so_does_a_full_disk(gemini, file, logs):
    file.symlink_to("/dev/full")
    client = gemini.guarded(auto_rename=True, record=file)
    assert all(ask(client, SEND).function_calls for _ in range(3))
    assert [each["cause"] for each in events(logs, "record_failed")] == ["No space left on device"]


WRITER = f"""
import dataclasses, os, sys
from safetools import Turn
from safetools._base.record import recorder
turn, record = {TURN!r}, recorder(sys.argv[1])
"""


@posix
def test_a_line_that_is_cut_short_does_not_spoil_the_next(file):
    done = python(
        "-c",
        f"""{WRITER}
import resource
for limit in (10, 10, resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    record.turn(turn)
""",
        file,
    )
    torn, whole = file.read_text().splitlines()
    assert (len(torn), json.loads(whole)["tokens"], done.stderr.count("\n")) == (10, 7, 1)


@posix
def test_a_descriptor_that_a_daemon_has_closed_and_reused_is_not_written_to(file, tmp_path):
    record = recorder(file)
    record.turn(TURN)
    with (tmp_path / "other").open("wb") as other:
        os.dup2(other.fileno(), taken := record._descriptor)
        record.turn(TURN)
        os.close(taken)  # raises if the recorder has closed it
    assert (len(recorded(file)), (tmp_path / "other").read_bytes()) == (2, b"")


@posix
@pytest.mark.slow
def test_eight_processes_lose_and_tear_none_of_80_000_turns(file):
    program = f"""{WRITER}
record.check()
child = os.fork()
for number in range(10_000):
    record.turn(dataclasses.replace(turn, model=str(os.getpid()), tokens=number))
child and os.waitpid(child, 0)
"""
    writers = [subprocess.Popen([sys.executable, "-c", program, file]) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    lines = recorded(file)
    assert list(Counter(line["model"] for line in lines).values()) == [10_000] * 8
    assert set(Counter(line["tokens"] for line in lines).values()) == {8}


PRINTER = """
import dataclasses, os, signal, sys
from safetools import Turn
from safetools._base.record import recorder
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
tools = tuple(f"tool_{n}" for n in range(2000))
turn = Turn(1.0, "generate", "m", "r", "called", False, "STOP", tools, 1, False, 7, "clean")
for _ in range(int(sys.argv[1])):
    os.fork()
for _ in range(100):
    recorder("-").turn(turn)
"""


@posix
def test_lines_on_standard_output_never_interleave(tmp_path):
    lines = python("-c", PRINTER, 2, cwd=tmp_path).stdout.splitlines()
    assert len(lines) == 400 and {json.loads(line)["outcome"] for line in lines} == {"called"}
    assert not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("is_closed", [True, False])
def test_a_pipe_that_is_closed_or_never_read_costs_one_event(is_closed):
    reader, writer = os.pipe()
    if is_closed:
        os.close(reader)
    command = [sys.executable, "-c", PRINTER, "0"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, timeout=60)
    assert (done.returncode, done.stderr.count("record_failed")) == (0, 1)


class BlockingError(Exception):
    """What blockbuster raises for I/O in an event loop. It is no `OSError`."""


@pytest.mark.parametrize(
    ("option", "call"),
    [
        *(("record", call) for call in ("os.write", "os.stat", "safetools._base.record._line")),
        *(("incidents", call) for call in ("pathlib.Path.exists", "tempfile.mkstemp")),
    ],
)
def test_no_failure_to_keep_a_turn_costs_the_answer(
    gemini, tmp_path, monkeypatch, logs, option, call
):
    def block(*args, **keywords):
        raise BlockingError(f"Blocking call to {call}")

    path = tmp_path / "turns.jsonl" if option == "record" else tmp_path
    if option == "incidents":  # as `safetools run --incidents` sets it
        monkeypatch.setitem(launchers_keywords, option, str(path))
    record = path if option == "record" else None
    client = gemini.guarded(auto_rename=True, retry_malformed=0, record=record, on_malformed="log")
    gemini.script(*[Collapse(), Collapse(), "Done."] * 2)
    expected = [ask(gemini.client(), SEND).text for _ in range(3)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(call, block)
        texts = [ask(client, SEND).text for _ in range(3)]
    assert texts == expected
    (event,) = (each for each in logs if each["event"] == "safetools.record_failed")
    assert (event["path"], event["cause"]) == (str(path), "BlockingError")


@pytest.mark.parametrize("call", ["os.path.abspath", "os.open"])
def test_a_client_with_a_record_can_be_made_where_blocking_calls_raise(gemini, tmp_path, call):
    plain = gemini.client()
    with mock.patch(call, side_effect=BlockingError):
        client = GuardedClient(plain, record=tmp_path / "turns.jsonl", auto_rename=True)
    ask(client, SEND)
    assert '"type": "turn"' in (tmp_path / "turns.jsonl").read_text()
