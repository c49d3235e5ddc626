"""The Python in the README and the docs is run, a page at a time, against FakeGemini."""

import importlib.util
import re
import sys
import types

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A framework's recipe is its test. Each needs a dependency group of its own.
FRAMEWORKS = {
    "google-adk": "google.adk",
    "pydantic-ai": "pydantic_ai",
    "langchain-google-genai": "langchain_google_genai",
    "instructor": "instructor",
}


def blocks(text, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@pytest.fixture
def run(gemini, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", gemini.url)
    monkeypatch.setenv("GOOGLE_API_KEY", "fake")
    monkeypatch.setenv("NO_PROXY", "*")
    for name in ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE", "GEMINI_API_KEY"):
        monkeypatch.delenv(name, raising=False)

    def run(text):
        for name, content in re.findall(
            r"^```\w+\n# (\S+\.(?:yaml|toml))\n(.*?)^```", text, re.M | re.S
        ):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, "utf-8")
        monkeypatch.setitem(sys.modules, "page", page := types.ModuleType("page"))
        for block in blocks(text):
            exec(compile(block, "<docs>", "exec"), vars(page))
        for name, test in list(vars(page).items()):
            if name.startswith("test_"):
                test()
        return page

    return run


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p.read_text("utf-8")) and p.stem != "frameworks"],
    ids=lambda p: p.name,
)
def test_a_pages_code_runs_and_its_assertions_hold(run, page):
    text = page.read_text("utf-8")
    assert any("assert " in block for block in blocks(text))
    run(text)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_framework_sends_the_alias_and_enters_the_tool_with_the_original(run, gemini, framework):
    if not importlib.util.find_spec(FRAMEWORKS[framework]):
        pytest.skip(f"{framework} is not installed")
    introduction, *sections = (ROOT / "docs/frameworks.md").read_text("utf-8").split("\n## ")
    page = run(introduction + next(each for each in sections if each.startswith(framework)))
    assert "from_" in gemini.property_names()
    assert "from" not in gemini.property_names()
    assert page.senders == ["example"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_ci_calls_the_readmes_commands():
    commands = [
        line
        for block in blocks(PAGES[0].read_text("utf-8"), "sh")
        for line in block.splitlines()
        if "venv" in line
    ]
    assert len(commands) == 2
    assert all(command in (ROOT / ".ci/run").read_text() for command in commands)
