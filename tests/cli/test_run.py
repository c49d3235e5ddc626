"""`safetools run`, with real processes."""

import concurrent.futures
import os
import signal
import socket
import subprocess
import sys
import urllib.request
import venv
from pathlib import Path

import pytest
from google import genai

from safetools.testing import Collapse

from support import launcher, recorded, run

pytestmark = [
    pytest.mark.usefixtures("project", "environment", "service"),
    pytest.mark.skipif(os.name != "posix", reason="`run` becomes the command only on POSIX"),
]

PYTHON, FILE = sys.executable, Path("turns.jsonl")
GUARD = "--auto-rename", "--record", FILE, "--"
SERVICE = """
import os, time
from google import genai

SCHEMA = {"type": "object", "properties": {"from": {"type": "string"}}}
CONFIG = {"tools": [{"function_declarations": [{"name": "send", "parameters": SCHEMA}]}]}

def ask(client=None):
    client = client or genai.Client()
    calls = client.models.generate_content(model="m", contents="go", config=CONFIG).function_calls
    return ",".join(calls[0].args) if calls else "lost"

async def asgi(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": wsgi({}, lambda *a: None)[0]})

def wsgi(environ, start):
    start("200 OK", [])
    time.sleep(0.1)  # so that another worker takes the next request
    return [f"{os.getpid()} {ask()}".encode()]
"""
ASK = "import service; print(service.ask())"


@pytest.fixture
def service(project):
    Path("service.py").write_text(SERVICE)


def launch(*arguments, before=(), **options):
    command = [*before, *launcher(*arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def outcomes(file=FILE):
    return [(line["outcome"], line["names"]) for line in recorded(file) if line["type"] == "turn"]


def test_it_becomes_the_command_and_prints_nothing():
    script = 'echo $$ "$@"; cat >&2; exit 7'
    command = launcher("sh", "-c", script, "sh", "--observe", "--", "a b", "-h")
    with subprocess.Popen(command, text=True, stdin=-1, stdout=-1, stderr=-1) as process:
        assert process.communicate("in") == (f"{process.pid} --observe -- a b -h\n", "in")
    assert process.returncode == 7


@pytest.mark.parametrize("name", ["TERM", "PIPE", "INT"])
def test_signals_are_the_commands_own(name):
    script = ["sh", "-c", f"kill -{name} $$"]
    assert launch(*script).returncode == subprocess.run(script).returncode


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--obsrve"], "--observe"),
        (["--observe", "--auto-rename"], "cannot go with auto_rename\n"),
        (["--observe", "--retry-malformed", "1"], "cannot go with retry_malformed\n"),
        (["--retry-malformed", "-1"], "--retry-malformed"),
        (["--act-on", "emtpy"], 'did you mean "empty"'),
        (["--ignore", "nothing"], "unknown rule"),
        (["--record", "missing/turns.jsonl"], "missing/turns.jsonl: No such file"),
        (["--record", "."], "Is a directory"),
    ],
)
def test_a_mistake_fails_before_the_command_starts(monkeypatch, arguments, words):
    monkeypatch.setattr(os, "execvpe", lambda *arguments: pytest.fail("it was started"))
    done = run("run", *arguments, "--", "true")
    assert done.exit_code == 2 and words in done.stderr


def test_a_command_that_cannot_be_run_has_a_shells_status():
    assert [launch(each).returncode for each in ("no-such-command", "./bad.yaml")] == [127, 126]


def test_a_process_that_never_imports_the_sdk_pays_for_neither():
    program = (
        "import sys; print(sorted(set(sys.modules) - {'sitecustomize', 'importlib'}), sys.path)"
    )
    program = f"import importlib; {program}"
    plain = subprocess.run([PYTHON, "-c", program], capture_output=True, text=True)
    done = launch(*GUARD, PYTHON, "-c", program)
    assert (done.stdout, done.stderr) == (plain.stdout, "")


def test_the_policy_is_that_of_pyproject_and_the_flags_reach_the_guard(gemini):
    Path("pyproject.toml").write_text('[tool.safetools]\nrename = {from = "sender"}')
    gemini.script({"candidates": [{"finishReason": "STOP"}]})
    flags = "--retry-malformed", 1, "--act-on", "all", "--record", FILE
    assert launch(*flags, PYTHON, "-c", ASK).stdout == "from\n"
    assert gemini.property_names() == ["sender"]
    assert outcomes() == [("empty", "renamed"), ("called", "renamed")]


def test_with_no_option_it_refuses_and_with_observe_it_only_looks(gemini):
    assert "SchemaNameError" in launch(PYTHON, "-c", ASK).stderr and not gemini.requests
    done = launch("--observe", "--record", FILE, PYTHON, "-c", ASK)
    assert (done.stdout, outcomes()) == ("lost\n", [("malformed", "unsafe")])


def test_observe_passes_over_the_renames_of_pyproject(gemini):
    Path("pyproject.toml").write_text('[tool.safetools]\nrename = {from = "sender"}')
    assert launch("--observe", PYTHON, "-c", ASK).stdout == "lost\n"
    assert gemini.property_names() == ["from"]


def test_the_launchers_settings_are_the_defaults_of_the_programs_own(gemini):
    program = """
import safetools, service
turns = []
print(service.ask(safetools.GuardedClient()), safetools.Toolbox(service.CONFIG["tools"]).names)
with safetools.install(on_turn=turns.append):
    print(service.ask(), len(turns))
print(service.ask(safetools.GuardedClient(observe=True)))
print(service.ask(safetools.GuardedClient(allow={"from"}, retry_malformed=0, on_malformed="log")))
safetools.GuardedClient(case="camel", tools=service.CONFIG["tools"])
"""
    gemini.script(*[Collapse()] * 3)
    done = launch("--auto-rename", "--retry-malformed", 3, PYTHON, "-c", program)
    assert done.stdout == "from ('send',)\nfrom 1\nlost\nlost\n"
    assert "SchemaNameError" in done.stderr and len(gemini.requests) == 4 + 3


@pytest.mark.parametrize("method", ["spawn", "fork", "forkserver"])
@pytest.mark.slow
def test_a_pool_is_guarded(method):
    program = f"""import multiprocessing, service
with multiprocessing.get_context({method!r}).Pool(2) as pool:
    print(set(pool.map(service.ask, [None] * 6)))"""
    assert launch(*GUARD, PYTHON, "-c", program).stdout == "{'from'}\n"
    assert outcomes() == [("called", "renamed")] * 6


@pytest.mark.parametrize(
    "server",
    [
        "uvicorn service:asgi --lifespan off --fd {}",
        "gunicorn service:wsgi --bind fd://{}",
        "gunicorn service:wsgi --preload --bind fd://{}",
    ],
)
@pytest.mark.slow
def test_every_worker_of_a_server_is_guarded(server):
    pytest.importorskip(server.split()[0])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = server.format(listener.fileno()).split()
        command = launcher(*GUARD, PYTHON, "-m", *words, "--workers", 3)
        url, answers = f"http://127.0.0.1:{listener.getsockname()[1]}", []
        environment = {**os.environ, "HOME": str(Path.cwd())}
        with subprocess.Popen(command, pass_fds=[listener.fileno()], env=environment) as process:
            try:
                with concurrent.futures.ThreadPoolExecutor(6) as pool:
                    while len(set(answers)) < 3 and len(answers) < 600:
                        answers += pool.map(fetch, [url] * 6)
            finally:
                process.send_signal(signal.SIGTERM)
    assert [answer.split()[1] for answer in set(answers)] == [b"from"] * 3
    assert outcomes() == [("called", "renamed")] * len(answers)


def fetch(url):
    with urllib.request.urlopen(url, timeout=60) as response:
        return response.read()


@pytest.mark.parametrize(
    "first",
    [
        "from safetools import install",
        "from safetools import Toolbox",
        "import safetools.testing",
        "import safetools._toolbox.toolbox",
        "from google.genai.types import Part",
        "import wrapt; wrapt.register_post_import_hook(id, 'google.genai')",
        "import importlib, google.genai; importlib.reload(google.genai)",
        "import importlib.util; importlib.util.find_spec('google.genai')",
    ],
)
@pytest.mark.slow
def test_the_sdk_may_be_imported_in_any_way(first):
    done = launch(*GUARD, PYTHON, "-c", f"{first}; {ASK}")
    assert (done.stdout, done.stderr, len(outcomes())) == ("from\n", "", 1)


def test_a_programs_own_guard_keeps_its_settings_and_is_recorded_once(gemini):
    program = """
import safetools, service
service.ask(safetools.GuardedClient(rename={"from": "a"}, record="own.jsonl"))
with safetools.install(rename={"from": "b"}, record="turns.jsonl"):
    service.ask()
service.ask()
"""
    assert launch("--observe", "--record", FILE, PYTHON, "-c", program).returncode == 0
    declared = (each.body["tools"][0]["functionDeclarations"][0] for each in gemini.requests)
    assert [[*each["parameters"]["properties"]] for each in declared] == [["a"], ["b"], ["from"]]
    assert outcomes() == [("called", "renamed"), ("called", "renamed"), ("malformed", "unsafe")]
    assert len(outcomes(Path("own.jsonl"))) == 1


@pytest.mark.parametrize("code", ["", "import google.genai", "import nothing_like_it"])
def test_the_users_sitecustomize_still_runs(monkeypatch, code):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(f"import sys; print(sys.orig_argv[1])\n{code}")
    monkeypatch.setenv("PYTHONPATH", "site")
    done = launch(*GUARD, PYTHON, "-c", ASK)
    assert done.stdout == "-m\n-c\nfrom\n"
    assert done.stderr.count("nothing_like_it") == 2 * ("nothing" in code)


def test_a_script_that_sets_pythonpath_anew_is_guarded():
    script = 'PYTHONPATH=. "$0" -c "$1"'
    assert launch(*GUARD, "sh", "-c", script, PYTHON, ASK).stdout == "from\n"


@pytest.mark.parametrize("is_outside", [False, True])
def test_the_tracers_launcher_works_on_either_side(monkeypatch, is_outside):
    pytest.importorskip("opentelemetry.instrumentation.google_genai")
    for kind in ("TRACES", "METRICS", "LOGS"):
        monkeypatch.setenv(f"OTEL_{kind}_EXPORTER", "none")
    other = [str(Path(PYTHON).with_name("opentelemetry-instrument"))]
    program = f"{ASK}; print(hasattr(service.genai.models.Models.generate_content, '__wrapped__'))"
    inside, before = ([], other) if is_outside else (other, [])
    done = launch(*GUARD, *inside, PYTHON, "-c", program, before=before)
    assert (done.stdout, len(outcomes())) == ("from\nTrue\n", 1)


@pytest.fixture
def other_python():
    """An environment that has google-genai, and no safetools."""
    venv.create("other")
    packages = next(Path("other").glob("lib/*/site-packages"))
    for each in Path(genai.__file__).parents[2].iterdir():
        if "safetools" not in each.name:
            (packages / each.name).symlink_to(each)
    return "other/bin/python"


def test_a_process_that_cannot_be_guarded_fails_with_the_cause(gemini, other_python):
    assert launch(*GUARD, other_python, "-c", "print(1)").stdout == "1\n"
    program = "try: import google.genai\nexcept Exception: from google.genai.client import Client"
    done = launch(*GUARD, other_python, "-c", program)
    assert done.returncode == 1
    assert done.stderr.endswith("python: ModuleNotFoundError: No module named 'safetools'\n")


def test_under_observe_it_says_so_once_and_goes_on(other_python):
    program = f"{ASK}; import importlib; importlib.reload(service.genai)"
    done = launch("--observe", other_python, "-c", program)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "lost\n", 1)
    assert "cannot observe" in done.stderr


def test_a_frameworks_agent_is_guarded():
    pytest.importorskip("google.adk")
    program = """
import asyncio, pydantic
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner

class Mail(pydantic.BaseModel):
    sender: str = pydantic.Field(alias="from")

def send(mail: Mail) -> None:
    print(mail.sender)

agent = Agent(name="mailer", model="gemini-3.8-flash", tools=[send])
asyncio.run(InMemoryRunner(agent).run_debug("go", quiet=True))
"""
    assert launch(*GUARD, PYTHON, "-c", program).stdout == "example\n"
    assert outcomes() == [("called", "renamed"), ("answered", "renamed")]


@pytest.mark.parametrize(
    ("flags", "losses", "printed", "requests"),
    [
        ((), 2, "from\n", 3),
        ((), 3, "lost\n", 3),
        (("--on-malformed=raise",), 3, "", 3),
        (("--retry-malformed=0", "--on-malformed=log"), 1, "lost\n", 1),
    ],
)
def test_a_loss_is_retried_with_no_flag_and_raised_with_one(
    gemini, flags, losses, printed, requests
):
    gemini.script(*[Collapse()] * losses)
    done = launch(*flags, *GUARD, PYTHON, "-c", ASK)
    assert (done.stdout, len(gemini.requests)) == (printed, requests)
    assert ("MalformedCallError" in done.stderr) == (not printed)


@pytest.mark.slow
def test_incidents_are_few_and_private_across_workers_and_off_unless_asked_for(gemini):
    gemini.script(*[Collapse("empty")] * 13)
    assert launch("--observe", PYTHON, "-c", ASK).stdout == "lost\n" and not Path("lost").exists()
    workers = f"for i in 1 2 3; do {PYTHON} -c '{ASK}; {ASK}; {ASK}; {ASK}' & done; wait"
    launch(
        "--observe", "--incidents", "lost", "--label", "v1", "--record", FILE, "sh", "-c", workers
    )
    files = sorted(Path("lost").iterdir())
    assert [file.name for file in files] == ["empty-1.json", "empty-2.json", "empty-3.json"]
    assert {each.stat().st_mode & 0o077 for each in (Path("lost"), *files)} == {0}
    assert {line["label"] for line in recorded(FILE) if line["type"] == "turn"} == {"v1"}


def test_on_windows_it_refuses_clearly(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    done = run("run", "true")
    assert done.exit_code == 2 and "safetools.install()" in done.stderr
