"""The Python in the README and the docs is run, a page at a time, against FakeGemini."""

import asyncio
import json
import re
import sys
import types
from collections import Counter

import pytest

from safetools import MalformedCallError, Toolbox
from safetools._base import log
from safetools._base.lru import Lru
from safetools._tools import shapes
from safetools.testing import Collapse

from support import ROOT, httpx, needs_aliases, obj, python, sync
from support import run as command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A framework's recipes are its tests. Each needs the dependency group of its name.
FRAMEWORKS = {
    "google-adk": "google.adk",
    "pydantic-ai": "pydantic_ai",
    "langchain": "langchain",
    "instructor": "instructor",
    "agno": "agno",
    "llama-index": "llama_index",
    "haystack": "haystack",
    "crewai": "crewai",
}
RUN_ELSEWHERE = "frameworks", "sources"  # below, and as an example
INTRODUCTION, *SECTIONS = re.split(r"\n#+ ", (ROOT / "docs/frameworks.md").read_text("utf-8"))


def blocks(text, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.fixture
def run(environment, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def run(text):
        for content, name in re.findall(
            r"^```\w+\n(# (\S+\.(?:yaml|toml))\n.*?)^```", text, re.M | re.S
        ):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, "utf-8")
        monkeypatch.setitem(sys.modules, "page", page := types.ModuleType("page"))
        for block in blocks(text):
            exec(compile(block, "<docs>", "exec"), vars(page))
        for name, test in list(vars(page).items()):
            if name.startswith("test_"):
                test(*[monkeypatch][: test.__code__.co_argcount])
        return page

    return run


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p.read_text("utf-8")) and p.stem not in RUN_ELSEWHERE],
    ids=lambda p: p.name,
)
def test_a_pages_code_runs_and_its_assertions_hold(run, page):
    text = page.read_text("utf-8")
    assert any("assert " in block for block in blocks(text))
    run(text)


RECIPES = [each for each in SECTIONS if each.split()[0] in FRAMEWORKS]


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_a_framework_sends_the_alias_and_enters_the_tool_with_the_original(run, gemini, recipe):
    pytest.importorskip(FRAMEWORKS[recipe.split()[0]])
    introduction = INTRODUCTION
    if "GuardedClient(" in recipe:
        introduction = introduction.replace("safetools.install(auto_rename=True)", "")
    page = run(f"{introduction}\n{recipe}")
    assert "from_" in gemini.property_names()
    assert "from" not in gemini.property_names()
    assert page.senders == ["example"]


@pytest.mark.parametrize(
    "section",
    [each for each in SECTIONS if blocks(each) and each not in RECIPES],
    ids=lambda section: section.partition("\n")[0],
)
@needs_aliases
def test_the_rest_of_the_frameworks_page_runs(run, section):
    assert "assert " in section
    run(f"{INTRODUCTION}\n{section}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.+)", (page.parent / (file or page)).read_text("utf-8"), re.M)
        assert anchor in [
            "",
            *(re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings),
        ]


def test_ci_calls_the_readmes_commands():
    commands = [
        line
        for block in blocks(PAGES[0].read_text("utf-8"), "sh")
        for line in block.splitlines()
        if "venv" in line
    ]
    assert len(commands) == 2
    assert all(command in (ROOT / ".ci/run").read_text() for command in commands)


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_a_page_shows_errors_and_events_as_they_come(run, capfd, caplog, monkeypatch, page):
    monkeypatch.setattr(log, "_logged", Lru(100_000))
    run(text := (ROOT / page).read_text("utf-8"))
    output = capfd.readouterr().out + caplog.text
    shown = [block.removesuffix("...\n") for block in blocks(text, "text")]
    assert shown and all(block in output for block in shown)


@pytest.mark.parametrize("way", ["wait_for", "gather", "to_thread", "fastapi"])
@sync
async def test_the_guides_recipe_sees_a_loss_in_any_task_or_thread(run, gemini, way):
    guide = run((ROOT / "docs/guide.md").read_text("utf-8"))
    client = gemini.guarded(toolbox=guide.toolbox, on_malformed=guide.give_up)
    gemini.script(*[lambda request: Collapse() if "lose" in str(request.body) else "Hi."] * 4)

    async def reply(message):  # the guide's, in async code
        try:
            chat = guide.new_chat(client.aio)
            return (await asyncio.wait_for(chat.send_message(message), 30)).text
        except MalformedCallError:
            return guide.SORRY

    def in_a_thread(message):
        return asyncio.to_thread(guide.reply, guide.new_chat(client), message)

    messages = "lose", "greet"
    if way == "fastapi":
        app = pytest.importorskip("fastapi").FastAPI()
        from fastapi.responses import StreamingResponse

        @app.get("/{message}")
        def answer(message: str):
            return StreamingResponse(guide.stream_reply(guide.new_chat(client), message))

        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as browser:
            replies = [(await browser.get(f"http://app.invalid/{each}")).text for each in messages]
    elif way == "wait_for":
        replies = [await reply(each) for each in messages]
    else:
        replies = await asyncio.gather(*map(reply if way == "gather" else in_a_thread, messages))
    assert replies == [guide.SORRY, "Hi."]


def test_the_architecture_names_files_that_exist():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    files = re.findall(r"`(_[\w/]+\.py)`", text)
    assert files and all((ROOT / "safetools" / file).exists() for file in files)


def recipe(heading):
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    return blocks(text.partition(f"## {heading}\n")[2].partition("\n## ")[0], "text")


def test_the_architectures_new_shape_loads_lints_and_is_found_in_a_folder(tmp_path, monkeypatch):
    (entry,) = recipe("Adding a shape of tool")
    monkeypatch.setattr(shapes, "SHAPES", [*eval(f"[{entry}]", vars(shapes)), *shapes.SHAPES])
    spec = {"toolSpec": {"name": "send", "inputSchema": {"json": obj("from")}}}
    (tmp_path / "new.json").write_text(json.dumps([spec]))
    (toolbox := Toolbox(auto_rename=True)).load(tmp_path)
    assert toolbox.names == ("send",)
    (tmp_path / "batch.jsonl").write_text(json.dumps({"body": {"messages": [], "tools": [spec]}}))
    found = json.loads(command("lint", str(tmp_path), "--format", "json").stdout)
    assert [(each["rule"], each["path"]) for each in found] == [("keyword", "from")] * 2


def test_no_two_classes_share_a_name():
    sources = (file.read_text("utf-8") for file in (ROOT / "safetools").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class _?(\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_architectures_reason_to_move_works_as_written():
    (code,) = recipe("Adding a reason to move a schema")
    done = python(
        "-c",
        f"""
from safetools._check.rules.typed import *
from safetools.testing import FakeGemini
{code}
schema = dict(type="object", properties=dict(a=dict(type="string", format="uri")))
config = dict(tools=[dict(function_declarations=[dict(name="t", parameters=schema)])])
with FakeGemini() as gemini:
    for vertexai in (False, True):
        client = gemini.guarded(vertexai=vertexai)
        client.models.generate_content(model="m", contents="go", config=config)
        print("parameters" in gemini.declarations()[0])
""",
    )
    assert done.stdout == "True\nFalse\n", done.stderr


def test_the_architectures_rule_works_as_written():
    code = "\n".join(recipe("Adding a rule"))
    done = python(
        "-c",
        f"""
from safetools._check.rules.structure import *
from safetools import lint
{code}
schema = dict(type="object", description="")
tool = dict(name="t", inputSchema=schema)
print([(each.tool, each.rule) for each in lint(tool)])
""",
    )
    assert done.stdout == "[('t', 'empty-description')]\n", done.stderr
