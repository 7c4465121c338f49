"""Every test runs under a temporary home, so none can touch the real one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from orchestrator.demo.model import ScriptedModel
from tests import opencode_setup
from tests.world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "both_majors(slow_on): runs on OpenCode 1.x and on 2.x")
    config.addinivalue_line("markers", "slow: `make test` leaves it out, and `make test-all` runs it")


def pytest_generate_tests(metafunc):
    """A test marked `both_majors` runs on OpenCode 1.x and 2.x. `slow_on` marks one of the two as slow."""
    if marker := metafunc.definition.get_closest_marker("both_majors"):
        marks = {marker.kwargs.get("slow_on"): [pytest.mark.slow]}
        majors = [pytest.param(each, id=f"opencode{each}", marks=marks.get(each, [])) for each in ("1", "2")]
        metafunc.parametrize("major", majors)


@pytest.fixture
def major():
    """Tests that don't turn on OpenCode's behaviour run on one major version."""
    return os.environ.get("TEST_OPENCODE_MAJOR", "1")


@pytest.fixture(scope="session")
def programs():
    """The folders of OpenCode and ripgrep by major version. They are fetched once, into the real cache."""
    return {major: opencode_setup.program_folders(major) for major in opencode_setup.VERSIONS}


@pytest.fixture(scope="session")
def real_home():
    return Path.home()


@pytest.fixture
def model(programs, major, home, monkeypatch):
    """Real OpenCode on PATH, with the scripted model as its only provider. Set `model.script`."""
    with ScriptedModel(lambda request: pytest.fail(f"unexpected request: {request.prompt}")) as scripted:
        for name, value in opencode_setup.environment(scripted, programs[major], home).items():
            monkeypatch.setenv(name, value)
        yield scripted


@pytest.fixture
def sign_in(model, programs, major, home, monkeypatch):
    """`sign_in({"anthropic": API_KEY, "openai": OAUTH})` replaces `scripted` with OpenCode's own providers."""

    def store(logins, unused=None):
        for name, value in opencode_setup.sign_in(model, programs[major], home, logins, unused).items():
            monkeypatch.setenv(name, value)

    return store


@pytest.fixture
def world(tmp_path, model, cli):
    made = World(tmp_path / "project", model, cli)
    yield made
    made.close()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("XDG_", "OPENCODE_", "ORCHESTRATE_")) or name.endswith(("_API_KEY", "_TOKEN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # or matching skills would download its model
    monkeypatch.setenv("BUN_JSC_useDFGJIT", "0")  # no OpenCode here lives long enough to repay optimising
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every command compiles us again
    (folder / ".gitconfig").write_text(
        "[user]\nname = Test User\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
    )
    return folder


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a process of its own. No run may end in a traceback or a bug report."""

    def run(*args, cwd=tmp_path, env=None, input=""):
        done = subprocess.run(
            [sys.executable, "-m", "orchestrator", *map(str, args)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            input=input,
            capture_output=True,
            encoding="utf-8",
        )
        assert not re.search(r'File ".*/orchestrator/.*", line|hit a bug', done.stderr), done.stderr
        return done

    return run


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium or Chrome on PATH")
    from playwright.sync_api import sync_playwright

    off = ("gpu", "quic", "background-networking", "component-update", "sync")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[f"--disable-{each}" for each in off])


@pytest.fixture
def page(browser):
    """No page may raise an error, open a dialog or ask anything of another machine."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.accept()))
        local = ("file:", "data:", "blob:", "http://127.0.0.1:")
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        yield page
    assert not faults
