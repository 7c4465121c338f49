"""A project is installed with its own tool and lock file, and what each file is to us."""

import json

import pytest

from orchestrator.toolchains import registry
from orchestrator.toolchains.rust import with_inline_tests_of
from tests.toolchains.trees import checks, detected, package, setup, workflow

NODE = {"package.json": package("a", test="jest")}
POETRY = "[tool.poetry]\nname = 'my-app'\n[build-system]\nbuild-backend = 'poetry.core.masonry.api'"
CONFLICTS = """
    dependency-groups = {test = [], test-old = [], test-new = []}
    tool.uv.conflicts = [[{group = 'test-old'}, {group = 'test-new'}]]
"""
GROUPS = (
    "[project]\n[dependency-groups]\ntest = ['six', {include-group = 'base'}]\nbase = ['idna']\ndocs = ['x']"
)


def pinned(manager):
    return {"package.json": json.dumps({**json.loads(NODE["package.json"]), "packageManager": manager})}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"requirements.txt": "", "requirements-docs.txt": ""}, ".venv -r requirements.txt pytest pip"),
        ({"pyproject.toml": "[build-system]\n[project.optional-dependencies]\ndev = []\ngpu = []"}, "-e '.[dev]'"),
        ({"pyproject.toml": "[project]\ndependencies = ['a>=1; x', '--evil']"}, ".venv 'a>=1; x' pytest"),
        ({"pyproject.toml": GROUPS}, ".venv six idna pytest"),
        ({"pyproject.toml": GROUPS, "uv.lock": ""}, "uv sync -q --frozen --group=test &&"),
        ({"pyproject.toml": "[tool.poetry.dependencies]", "poetry.lock": ""}, "uv tool run --quiet poetry install"),
        ({"pyproject.toml": CONFLICTS, "uv.lock": ""}, "--frozen --group=test --group=test-old &&"),
        ({"pyproject.toml": "", "pdm.lock": ""}, "pdm sync"),
        ({"Pipfile": "", "Pipfile.lock": ""}, "pipenv sync --dev"),
        ({"setup.py": "", "tox.ini": "[testenv]\nextras = a\ndeps =\n  six\n  old: mock"}, "-e '.[a]' pytest six pip"),
        ({"setup.py": "", **workflow("pip install -U pip tox 'six<2' .[a]", "pytest")}, "-e '.[a]' pytest 'six<2' pip"),
        (NODE, "npm install --no-package-lock"),
        ({**NODE, "package-lock.json": ""}, "npm ci"),
        ({**NODE, "pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "npx --yes pnpm@8 install --frozen-lockfile"),
        ({**pinned("pnpm@9.1.0+sha512.0a"), "pnpm-lock.yaml": ""}, "npx --yes pnpm@9.1.0 install --frozen-lockfile"),
        ({**NODE, "yarn.lock": ""}, "npx --yes yarn@1 install --frozen-lockfile"),
        ({**pinned("yarn@4.1.0"), "yarn.lock": ""}, "@yarnpkg/cli-dist@4.1.0 yarn install --immutable"),
        ({**NODE, "bun.lock": ""}, "bun@1 install --frozen-lockfile"),
        ({"pom.xml": ""}, "(mvn -B -q dependency:go-offline || true)"),
        ({"CMakeLists.txt": "option(A_BUILD_TESTS x OFF)"}, "cmake -S . -B build -DA_BUILD_TESTS=ON"),
    ],
)  # fmt: skip
def test_the_projects_own_installer_and_lock_file_are_used(files, expected):
    assert expected in setup(files)


def test_checks_use_the_package_manager_that_installed():
    assert checks(pinned("pnpm@9.1.0"), programs=("pnpm",)) == ["test: npx --yes pnpm@9.1.0 run test"]
    assert checks({**NODE, "pnpm-lock.yaml": ""}, programs=("pnpm",)) == ["test: pnpm run test"]


def test_python_tests_with_no_manifest_need_set_up_only_if_pytest_is_missing():
    assert not setup({"test_a.py": ""}) and "pytest" in setup({"test_a.py": ""}, has_pytest=False)


def test_pip_installs_where_it_has_an_index_of_its_own():
    assert "uv " not in setup({"requirements.txt": ""}, own_index=True)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": package("a", prepare="tsc")}, ["npm run prepare"]),
        ({"package.json": package("a", prepare="husky")}, []),
        ({"package.json": package("a", prepare="husky && tsc")}, ["npx --no --call tsc"]),
        ({"pyproject.toml": POETRY, "main.py": ""}, []),
        (
            {"pyproject.toml": POETRY, "my_app.py": ""},
            ["uv pip install -q -p .venv --no-deps --force-reinstall -e ."],
        ),
        ({"setup.py": ""}, ["uv pip install -q -p .venv --no-deps --force-reinstall -e ."]),
    ],
)
def test_what_installing_builds_is_built_again_for_each_commit(files, expected):
    assert [each.command for each in detected(files).setup if not each.only_dependencies] == expected


def test_installing_leaves_the_users_git_hooks_alone():
    assert "--ignore-scripts" in setup({"package.json": package("a", prepare="git config core.hooksPath x")})


@pytest.mark.parametrize(
    ("path", "is_test", "is_for_tests"),
    [
        ("tests/test_a.py", True, True),
        ("src/a.spec.tsx", True, True),
        ("src/main/java/ParserTest.java", True, True),
        ("tests/conftest.py", False, True),
        ("tests/data/a.json", False, True),
        ("docs/test_plan.md", False, False),
        ("src/latest.py", False, False),
    ],
)
def test_tests_are_told_from_their_helpers_and_from_other_files(path, is_test, is_for_tests):
    assert (registry.is_test(path), registry.is_for_tests(path)) == (is_test, is_for_tests)


def test_a_lock_file_affects_installing_but_is_no_manifest():
    paths = ("web/package.json", "uv.lock", "mypackage.json")
    assert [registry.is_manifest(path) for path in paths] == [True, False, False]
    assert [registry.affects_install(path) for path in paths] == [True, True, False]


def test_rusts_inline_tests_are_tried_on_the_old_code():
    tests = "#[cfg(test)]\nmod tests { new }"
    assert with_inline_tests_of("bug\n#[cfg(test)]\nmod tests {}", f"fix\n{tests}") == f"bug\n\n{tests}"
    assert with_inline_tests_of(f"bug\n{tests}", f"fix\n{tests}") is None
