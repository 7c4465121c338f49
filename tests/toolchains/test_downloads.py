"""What the download, which has the user's tokens and caches, may run."""

import json
import tomllib

import pytest

from orchestrator.toolchains import commands, downloads
from orchestrator.toolchains.files import FileTree, Host
from tests.toolchains.trees import package


def safe(path, old, new):
    return downloads.safe_lists({path: new}, lambda name: old if name == path else "")


@pytest.mark.parametrize(
    "command",
    [
        "npm ci --no-audit",
        "cd web && yarn && cd .. && go mod download",
        "python3 -m venv .venv && . .venv/bin/activate && pip install -r requirements/dev.txt -e '.[test]' six==1.1",
        "uv sync --frozen --group test",
        "bundle install",
    ],
)
def test_plain_installs_are_kept_whole(command):
    assert downloads.plain_installs(command) == command


@pytest.mark.parametrize(
    "command",
    [
        "npm run build",
        "npm install left-pad",
        "npm ci --registry=http://other.invalid",
        "npm ci | sh",
        "npm ci > ~/.npm/_cacache/x",
        "NODE_OPTIONS=--require=./a.js npm ci",
        "./npm ci",
        "pip install $(cat ~/.netrc)",
        "pip install -i http://other.invalid a",
        "pip install --no-binary :all: a",
        "pip install git+file:///a",
        "cd ~/.cache && make install",
    ],
)
def test_other_commands_are_left_out(command):
    assert downloads.plain_installs(command) == ""
    assert downloads.plain_installs(f"npm ci && {command}") == "npm ci"


def test_a_pyproject_gives_only_its_dependencies():
    old = '[project]\nname = "é"\ndependencies = ["a"]\n[tool.uv]\ndev-dependencies = ["c"]\n[tool."a.b"]\non = true\n'
    new = (
        '[project]\nname = "b"\ndependencies = ["a", "b; os_name == \'\\"\'"]\n[dependency-groups]\ndev = ["d"]\n'
        '[build-system]\nbuild-backend = "own"\n[tool.hatch.version]\nsource = "code"\n[[tool.uv.index]]\nname = "x"\n'
    )
    assert tomllib.loads(safe("pyproject.toml", old, new)["pyproject.toml"]) == {
        "project": {"name": "é", "dependencies": ["a", "b; os_name == '\"'"]},
        "dependency-groups": {"dev": ["d"]},
        "tool": {"uv": {}, "a.b": {"on": True}},
    }
    in_new_project = tomllib.loads(safe("pyproject.toml", "", new)["pyproject.toml"])
    assert (
        in_new_project.keys() == {"project", "dependency-groups"} and in_new_project["project"]["name"] == "b"
    )


def test_a_package_keeps_the_users_scripts():
    found = safe("package.json", package("a", prepare="mine"), package("a b", prepare="theirs", install="x"))
    assert json.loads(found["package.json"]) == json.loads(package("a b", prepare="mine"))


@pytest.mark.parametrize(
    ("path", "listing", "other"),
    [("package.json", "dependencies", "packageManager"), ("composer.json", "require", "autoload")],
)
def test_a_json_manifest_gives_only_its_dependencies(path, listing, other):
    found = safe(
        path, json.dumps({other: "mine"}), json.dumps({listing: {"a": "1"}, other: "theirs", "new": 1})
    )
    assert json.loads(found[path]) == {listing: {"a": "1"}, other: "mine"}


@pytest.mark.parametrize(
    ("edit", "is_removed"),
    [
        ({"requirements.txt": "my.package==2\nother\n"}, False),
        ({"requirements.txt": "", "requirements-dev.txt": "My-Package\n"}, False),
        ({"requirements.txt": "other\n"}, True),
        ({"requirements.txt": "# my-package\n"}, True),
    ],
)
def test_a_package_that_is_no_longer_listed_is_noticed(edit, is_removed):
    before = {"requirements.txt": "my-package==1\n", "docs/requirements.txt": "my-package\n"}
    tops = (
        FileTree(each, each.__getitem__, Host(lambda name: name)).folder("")
        for each in (before, before | edit)
    )
    assert (
        downloads.installed_name("my_package-1.0.dist-info") in downloads.removed_names(*tops)
    ) == is_removed


@pytest.mark.parametrize(
    ("path", "text", "is_built"),
    [
        ("requirements.txt", "a==1 --hash=sha256:0\n--index-url https://a.invalid/simple\n-e .\n", False),
        ("requirements.txt", "-e git+https://a.invalid/b#egg=b\n", True),
        ("requirements.txt", "b @ https://a.invalid/b.tar.gz\n", True),
        ("requirements.txt", "https://a.invalid/b.tar.gz\n", True),
        ("requirements.txt", "--no-binary b\nb\n", True),
        ("pyproject.toml", '[tool.poetry.dependencies]\nb = {git = "https://a.invalid/b"}\n', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\nb = {url = "https://a.invalid/b.tar.gz"}\n', True),
        ("Pipfile", "[packages]\nb = { git  =  'https://a.invalid/b' }\n", True),
        ("package.json", '{"overrides": {"a": {"b": "github:owner/b"}}}', True),
        ("package.json", '{"pnpm": {"overrides": {"b": "github:owner/b"}}}', True),
        ("package.json", '{"workspaces": {"packages": ["libs/b"]}}', False),
        ("uv.lock", 'sdist = { url = "https://a.invalid/b.tar.gz", hash = "sha256:0" }\n', False),
        ("uv.lock", 'wheels = [\n    { url = "https://a.invalid/b.whl" },\n]\n', False),
        ("package.json", '{"dependencies": {"b": "owner/b#main"}}', True),
        ("package.json", '{"dependencies": {"b": "github:owner/b"}}', True),
        (
            "package.json",
            '{"dependencies": {"@s/b": "^1"}, "main": "lib/index", "repository": "github:o/a"}',
            False,
        ),
        (
            "package-lock.json",
            '{"packages": {"node_modules/b": {"resolved": "git+ssh://a.invalid/b"}}}',
            True,
        ),
        ("package-lock.json", '{"packages": {"node_modules/b": {"bin": {"b": "bin/b"}}}}', False),
        ("yarn.lock", '  resolved "https://codeload.github.com/o/b/tar.gz/0"\n', True),
        ("pnpm-workspace.yaml", "ignoreScripts: false\n", True),
    ],
)
def test_a_list_is_refused_if_it_adds_what_must_be_built(path, text, is_built):
    assert (safe(path, "", text) is None) == is_built
    assert safe(path, text, text + "\n") is not None


def test_scripts_run_again_with_the_package_manager_that_installed():
    files = {"package.json": package("tsup", prepare="tsup"), "yarn.lock": ""}
    top = FileTree(files, files.__getitem__, Host(lambda name: name)).folder("")
    assert [each.shell for each in commands.builds_during_install("npm install", top)] == ["npm run prepare"]
    assert [each.shell for each in commands.builds_during_install("yarn", top)] == ["yarn run prepare"]
