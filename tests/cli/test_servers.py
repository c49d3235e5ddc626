"""`--mcp`, with real servers and broken ones."""

import contextlib
import http.server
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from safetools._cli.sources.servers import _words

from support import ROOT, run

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.skipif(os.name != "posix", reason="the servers are shell scripts"),
]

SERVER = shlex.join([sys.executable, str(ROOT / "examples/mcp_server.py")])
FOUND = "error[keyword] create_relations: relations[].from is"
TOKEN = "s3cret-t0ken"


@pytest.fixture(autouse=True)
def _token(monkeypatch):
    monkeypatch.setenv("SAFETOOLS_MCP_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def script(text):
    """A server that first starts a helper, and notes both their ids."""
    Path("server.sh").write_text(f"sleep 600 >/dev/null 2>&1 & echo $$ $! > pids\n{text}")
    return "sh server.sh"


def assert_nothing_is_left():
    for _ in range(100):
        ids = ",".join(Path("pids").read_text().split())
        states = subprocess.run(["ps", "-o", "stat=", "-p", ids], capture_output=True, text=True)
        if all(state.startswith("Z") for state in states.stdout.split()):
            return
        time.sleep(0.05)
    pytest.fail("a process is left")


def test_a_real_server_over_stdio(monkeypatch):
    monkeypatch.setenv("ITS_KEY", "given")
    monkeypatch.setenv("GEMINI_API_KEY", "mine")
    server = script(f'echo "$ITS_KEY $SAFETOOLS_MCP_TOKEN$GEMINI_API_KEY" > seen; exec {SERVER}')
    done = run("lint", "good.json", "--mcp", server, "--mcp", SERVER, "--mcp-env", "ITS_KEY")
    assert (done.exit_code, done.stdout.count(FOUND), done.stderr) == (1, 2, "")
    assert "Checked 5 tools" in done.stdout and Path("seen").read_text() == "given \n"
    assert_nothing_is_left()
    assert "relations[].from  from_" in run("plan", "--mcp", SERVER, "--auto-rename").stdout


def test_a_real_server_over_http():
    program = """
import runpy, sys, uvicorn
app = runpy.run_path(sys.argv[1])["server"].streamable_http_app()
async def guarded(scope, receive, send):
    assert scope["type"] != "http" or sys.argv[3].encode() in dict(scope["headers"]).values()
    await app(scope, receive, send)
uvicorn.run(guarded, fd=int(sys.argv[2]), log_level="critical")
"""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        words = ROOT / "examples/mcp_server.py", str(listener.fileno()), f"Bearer {TOKEN}"
        command = [sys.executable, "-c", program, *words]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            done = run("lint", "--mcp", f"{url}?key=hidden")
            process.kill()
    assert done.exit_code == 1 and done.stdout.startswith(f"{url.removesuffix('/mcp')}: {FOUND}")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("echo no key >&2; exit 3", "it ended with status 3; its last words: no key"),
        ("trap '' TERM; sleep 600", "it took over 3 seconds"),
        ("yes", "it wrote over"),
        ("cat /dev/zero", "it wrote over"),
        ("yes >&2", "it took over 3 seconds"),
    ],
)
@pytest.mark.slow
def test_a_server_that_fails_hangs_or_floods_ends_in_status_2(text, words):
    seconds = "3" if "seconds" in words else "60"
    done = run("lint", "bad.yaml", "--mcp", script(text), "--mcp-timeout", seconds)
    assert (done.exit_code, done.stderr) == (2, "")
    assert words in done.stdout and "[keyword]" in done.stdout and len(done.stdout) < 2000
    assert_nothing_is_left()


@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
@pytest.mark.slow
def test_a_lint_that_is_killed_leaves_no_server(name):
    command = [sys.executable, "-m", "safetools", "lint", "--mcp", script("touch up; sleep 600")]
    with subprocess.Popen(command) as process:
        while not Path("up").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(getattr(signal, name))
    assert_nothing_is_left()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("no-such-server", "it cannot be started"),
        ("", "the command is empty"),
        ("a 'b", "No closing quotation"),
        ("true; touch made $(touch made) > made", "it cannot be started"),
    ],
)
def test_the_command_is_not_run_through_a_shell(command, words):
    for done in (run("lint", "--mcp", command), run("plan", "--mcp", command)):
        assert done.exit_code == 2 and words in done.output
    assert not Path("made").exists()


@contextlib.contextmanager
def serving(status, body):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.writelines(body(self.headers["authorization"] or ""))

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp?key=hidden"
        server.shutdown()


def echo(header):
    return [b'{"jsonrpc": "2.0", "id": 0, "error": {"code": 1, "message": "%b"}}' % header.encode()]


@pytest.mark.parametrize(
    ("status", "body", "words"),
    [
        (401, echo, "HTTP 401"),
        (200, lambda header: iter(lambda: b" " * 65_536, None), "it sent over 50 MB"),
        (200, lambda header: iter(lambda: time.sleep(0.1) or b" ", None), "it took over 3 seconds"),
    ],
)
def test_a_url_that_fails_never_shows_the_token(status, body, words):
    with serving(status, body) as url:
        done = run("lint", "--mcp", url, "--mcp-timeout", "3")
    assert done.exit_code == 2 and words in done.stdout
    assert TOKEN not in done.output and "hidden" not in done.output


def test_nor_does_a_token_that_is_no_header(monkeypatch):
    monkeypatch.setenv("SAFETOOLS_MCP_TOKEN", f"{TOKEN}\nmore")
    with serving(401, echo) as url:
        done = run("lint", "--mcp", url.replace("://", "://ann:hidden@"))
    assert done.exit_code == 2 and TOKEN not in done.output and "hidden" not in done.output


def test_without_the_extra_or_any_target_it_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "its `mcp` extra" in run("lint", "--mcp", SERVER).stdout
    assert [run(command).exit_code for command in ("lint", "plan")] == [2, 2]


def test_one_token_goes_to_one_origin():
    done = run("lint", "--mcp", "http://127.0.0.1:0/a", "--mcp", "https://127.0.0.1:0/b")
    assert done.exit_code == 2 and "would go to both" in done.stderr and not done.stdout


def test_no_key_that_a_server_was_given_is_printed(monkeypatch):
    monkeypatch.setenv("ITS_KEY", "key-three")
    server = script('echo "bad: $@ $ITS_KEY" >&2; exit 3') + " --api-key key-one --x=key-two"
    done = run("lint", "--mcp", server, "--mcp-env", "ITS_KEY")
    assert done.stdout.startswith("sh: error") and "bad: --api-key *** --x=*** ***" in done.stdout
    assert "key-" not in done.output
    assert run("lint", "--mcp", server, "--mcp-env", "NOT_SET").exit_code == 2


def test_on_windows_a_backslash_belongs_to_a_path(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert _words(r'C:\tools\srv.exe "D:\my files\a.js"') == [
        r"C:\tools\srv.exe",
        r"D:\my files\a.js",
    ]


def test_a_url_without_its_scheme_shows_no_path():
    assert "SECRET" not in run("lint", "--mcp", "mcp.invalid/s/SECRET").output
