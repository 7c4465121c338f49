"""Which checks a project gets from its manifests, scripts, task runners, CI and hooks."""

import json

import pytest

from tests.toolchains.trees import checks, detected, package, workflow

PYTEST = "test: python3 -m pytest -q"
WITH = "uv run --quiet --no-project --with"
GO = [
    "build: go build -o /dev/null ./...",
    "lint: go vet ./...",
    'format: test -z "$(gofmt -l . | tee /dev/stderr)"',
]
CMAKE = {"CMakeLists.txt": "option(A_BUILD_TESTS x OFF)\nadd_test(t t)"}
CTEST = ["build: cmake --build build --parallel 2", "test: ctest --test-dir build --output-on-failure"]
WORKSPACE = {
    "packages/b/package.json": package("a", name="b", build="tsc", test="jest"),
    "packages/a/package.json": package(build="tsc", test="node check.js"),
    "packages/a/check.js": "",
}


def workspace(**scripts):
    return {"package.json": json.dumps({"workspaces": ["packages/*"], "scripts": scripts}), **WORKSPACE}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"README.md": "", "tests/__init__.py": ""}, []),
        (
            {"pyproject.toml": "not toml [", "package.json": "[]", ".gitlab-ci.yml": "a: [", "tox.ini": "x"},
            [],
        ),
        ({"tests/test_a.py": ""}, [PYTEST]),
        ({"tests.py": ""}, [f"{PYTEST} tests.py"]),
        ({"manage.py": "", "a/tests.py": "", "requirements.txt": "django"}, ["test: python3 manage.py test"]),
        ({"manage.py": "", "test_a.py": "", "requirements.txt": "pytest_django"}, [PYTEST]),
        (
            {
                "pyproject.toml": "[dependency-groups]\ndev = ['mypy']\n[tool.mypy]\n[tool.ruff]",
                "src/a.py": "",
            },
            ["types: mypy src", f"lint: {WITH} ruff ruff check ."],
        ),
        (
            {"manage.py": "", "test_a.py": "", "a/settings.py": "CompressedManifestStaticFilesStorage"},
            [
                "build: python3 manage.py collectstatic --noinput --verbosity=0",
                "test: python3 manage.py test",
            ],
        ),
        ({"ruff.toml": "fix = true", "setup.cfg": ""}, [f"lint: {WITH} ruff ruff check . --no-fix"]),
        ({"a.test.js": ""}, ["test: node --test"]),
        ({"package.json": package(), "a.test.ts": "import 'bun:test'"}, ["test: npx --yes bun@1 test"]),
        ({"package.json": package(build="node --check a.js")}, ["build: npm run build"]),
        ({"package.json": package(test='echo "no test specified" && exit 1')}, []),
        (
            {"package.json": package("typescript eslint"), "tsconfig.json": "", "eslint.config.js": ""},
            ["types: npx --no -- tsc --noEmit", "lint: npx --no -- eslint ."],
        ),
        ({"go.mod": "", "a_test.go": ""}, [*GO, "test: go test ./..."]),
        ({"Cargo.toml": "[workspace]", "a/Cargo.toml": ""}, ["test: cargo test --workspace"]),
        ({"pom.xml": "<module>", "a/pom.xml": "", "a/src/test/ATest.java": ""}, ["test: mvn -B verify"]),
        ({"pom.xml": ""}, ["build: mvn -B verify -DskipTests"]),
        (
            {
                "settings.gradle": "",
                "gradlew": "#!/bin/sh\nodd",
                "a/build.gradle": "",
                "a/src/test/A.java": "",
            },
            ["test: sh ./gradlew check --no-daemon --no-build-cache"],
        ),
        (
            {"a.sln": "", "src/a.csproj": "", "tests/t.csproj": "xunit"},
            ["build: dotnet build ./a.sln", "test: dotnet test ./a.sln"],
        ),
        ({**CMAKE, "tests/CMakeLists.txt": ""}, CTEST),
        ({"Gemfile": "", "spec/a_spec.rb": ""}, ["test: bundle exec rspec"]),
        ({"Rakefile": "Rake::TestTask.new", "test/test_a.rb": ""}, ["test: rake test"]),
        (
            {
                "composer.json": '{"require-dev": {"phpunit/phpunit": "9"}}',
                "phpunit.xml": "",
                "psalm.xml": "",
            },
            ["types: vendor/bin/psalm", "test: vendor/bin/phpunit"],
        ),
    ],
)
def test_manifests_and_tool_settings_give_the_standard_checks(files, expected):
    assert checks(files) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"package.json": package(test="jest", lint="! grep BAD a.js", build="mkdir -p dist && cp a.js dist/")},
            ["build: npm run build", "lint: npm run lint", "test: npm test"],
        ),
        (
            {"package.json": package(test="xo && NODE_ENV=test ava 'a b' && tsd")},
            ["types: npx --no -- tsd", "lint: npx --no -- xo", "test: NODE_ENV=test npx --no -- ava 'a b'"],
        ),
        (
            {"package.json": package(test="run-s test:*", test__unit="jest", test__types="tsc --noEmit")},
            ["types: npm run test:types", "test: npm run test:unit"],
        ),
        (
            {"package.json": package(pretest="npm run lint", test="mocha", lint="eslint .", test__db="mocha db")},
            ["lint: npm run lint", "test: npx --no -- mocha"],
        ),
        ({"package.json": package("jest", test="jest --watch"), "a.test.js": ""}, ["test: npx --no -- jest"]),
        ({**CMAKE, "Makefile": "test:\n\t@echo demo\n"}, CTEST),
        ({**CMAKE, "Makefile": "test: demo\n\t./demo\n"}, [CTEST[0], "test: make test", CTEST[1]]),
        (
            {"Makefile": "RUN ?= poetry run\ncheck: lint\n\t$(RUN) pytest -x\nlint:\n\t@$(RUN) flake8 a\n"},
            [f"lint: {WITH} flake8 flake8 a", "test: pytest -x"],
        ),
        (
            {"Makefile": "lint:\n\tflake8\n", ".flake8": "[flake8]\nextend-exclude =\n  old,\n  gen\n"},
            [f"lint: {WITH} flake8 flake8 --extend-exclude=.venv,old,gen"],
        ),
        (
            {"package.json": package(test="pnpm run '/^test:.*/'", test__a="jest", test__b="eslint .")},
            ["lint: npm run test:b", "test: npm run test:a"],
        ),
        ({"package.json": package(build="tsc && prettier --write dist")}, ["build: npm run build"]),
        ({"package.json": package(build="tsc && odd && node after.js"), "after.js": ""}, ["build: npx --no -- tsc"]),
        ({"justfile": "test *args:\n  cargo test {{args}}\n"}, ["test: cargo test"]),
        ({"Taskfile.yml": "tasks: {lint: {cmds: [{task: vet}]}, vet: [go vet ./...]}"}, ["lint: go vet ./..."]),
        (
            {"tox.ini": "[testenv]\ncommands =\n  pytest {posargs:-x}\n  cov: coverage xml\n"
             "[testenv:lint]\ndeps = flake8==6.0\ncommands = flake8 a\n[testenv:release]\ncommands = mypy"},
            [f"lint: {WITH} flake8==6.0 flake8 a", "test: pytest -x"],
        ),
        (
            {"noxfile.py": "@nox.session\ndef tests(s):\n    s.run('pytest', '-x', *s.posargs)"},
            ["test: pytest -x"],
        ),
        (
            {"pyproject.toml": "[tool.poe.tasks]\nunit = 'pytest a'\ncheck = ['unit', {cmd = 'pylint a'}]"},
            [f"lint: {WITH} pylint pylint a", "test: pytest a"],
        ),
        ({"pyproject.toml": "[tool.pdm.scripts]\ntest = {cmd = ['pytest', 'a']}"}, ["test: pytest a"]),
        ({"pyproject.toml": "[tool.hatch.envs.default.scripts]\ntest = 'pytest {args:a}'"}, ["test: pytest a"]),
        ({"composer.json": '{"scripts": {"test": ["@unit"], "unit": "phpunit"}}'}, ["test: composer run-script test"]),
        ({"scripts/test.sh": '#!/bin/sh\nset -e\npytest "$@"', "test_a.py": ""}, ["test: bash scripts/test.sh"]),
    ],
)  # fmt: skip
def test_scripts_are_followed_to_what_they_run(files, expected):
    assert checks(files) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"apps/my web/package.json": package(test="jest")}, ["test: (cd './apps/my web' && npm test)"]),
        (
            {"go.mod": "", "web/package.json": package(test="jest"), "examples/a/package.json": package(test="jest")},
            [*GO, "test: (cd ./web && npm test)"],
        ),
        (
            {"pyproject.toml": "", "test_a.py": "", "api/setup.py": "", "api/test_b.py": ""},
            [f"{PYTEST} --ignore=api",
             "test: (cd ./api && uv run --quiet --no-project --python .venv python3 -m pytest -q)"],
        ),
        (
            workspace(build="turbo run build", test="npm test --workspaces"),
            ["build: npm run build", "test: (cd ./packages/a && npm test)", "test: (cd ./packages/b && npm test)"],
        ),
        (
            workspace(build="npm run build -ws", test="jest"),
            ["build: npm run build", "test: npm test", "test: (cd ./packages/a && npm test)"],
        ),
    ],
)  # fmt: skip
def test_projects_are_found_anywhere_in_a_monorepo(files, expected):
    assert checks(files) == expected


def test_a_workspaces_packages_are_built_after_those_that_they_depend_on():
    files = workspace()
    files["packages/a/package.json"] = package("b", build="tsc")
    files["packages/b/package.json"] = package(name="b", build="tsc")
    assert [check.folder for check in detected(files).checks] == ["packages/b", "packages/a"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (workflow("pip install flake8\nflake8 --select=E9 .\nflake8 --exit-zero ."),
         ["lint: flake8 --select=E9 . --extend-exclude=.venv"]),
        (workflow("cargo test --lib", "cargo test --doc", "cargo test -v --doc", "cargo +nightly test"),
         ["test: cargo test --lib", "test: cargo test --doc"]),
        (workflow("go vet ./... || true", {"run": "go test ./...", "continue-on-error": True}), []),
        (workflow("go test ./...", on={"push": {"tags": ["v*"]}}), []),
        (workflow("go test ./...", **{"runs-on": "windows-latest"}), []),
        (workflow({"run": "go test ./...", "if": "runner.os == 'macOS'"}), []),
        (workflow({"run": "go test ./...", "if": "runner.os != 'macOS'"}), ["test: go test ./..."]),
        (workflow("go test ${{ secrets.FLAGS }}"), []),
        (workflow("cargo test", env={"RUSTFLAGS": "-D warnings", "DATABASE_URL": "postgres://localhost"}),
         ["test: RUSTFLAGS='-D warnings' cargo test"]),
        (
            {**workflow({"run": "go vet", "working-directory": "${{ matrix.in }}"},
                        strategy={"matrix": {"in": ["a", "b"]}}),
             "a/x": "", "b/x": ""},
            ["lint: (cd ./a && go vet)", "lint: (cd ./b && go vet)"],
        ),
        (workflow({"uses": "actions-rs/cargo@v1", "with": {"command": "clippy"}}), ["lint: cargo clippy"]),
        (
            {**workflow({"uses": "./ci"}), "ci/action.yml": "runs: {steps: [{run: go vet, shell: bash}]}"},
            ["lint: go vet"],
        ),
        ({**workflow("coverage run test.py"), "test.py": ""}, [f"test: {WITH} coverage coverage run test.py"]),
        (workflow("mvn -B install"), ["test: mvn -B verify"]),
        (
            {".gitlab-ci.yml": ".a: &a {script: [go vet]}\nlint: {<<: *a}\nunit: {extends: .b}\n"
             ".b: {script: [[go test]]}\nship: {stage: deploy, script: [go build]}"},
            ["lint: go vet", "test: go test"],
        ),
    ],
)  # fmt: skip
def test_ci_steps_count_if_they_can_fail_an_ordinary_change(files, expected):
    assert checks(files) == expected


def test_a_check_that_goes_by_several_names_runs_once_as_ci_runs_it():
    files = {
        **workflow("npm ci", "npm run coverage", "npx eslint --max-warnings 0 src", "make lint"),
        "package.json": package("eslint jest", test="jest", coverage="jest --coverage", lint="eslint src"),
        "Makefile": "lint:\n\tnpm run lint\ntest:\n\tnpm test\n",
        ".husky/pre-push": "npm test",
        "eslint.config.js": "",
        "src/a.test.js": "",
    }
    assert checks(files) == ["lint: npx eslint --max-warnings 0 src", "test: npm run coverage"]


@pytest.mark.parametrize(
    ("step", "is_enough"),
    [
        ("pytest tests/unit", True),
        ("pytest -m 'not slow'", True),
        ("pytest tests/test_docs.py", False),
        ("pytest -m property", False),
        ("python check_version.py", False),
        ("cat <<EOF\npytest\nEOF", False),
        ("if [ -n a ]; then tox -e py; fi", False),
    ],
)
def test_a_few_tests_in_ci_do_not_stand_for_the_suite(step, is_enough):
    files = dict.fromkeys(
        ("tests/unit/test_a.py", "tests/unit/test_b.py", "tests/test_docs.py", "check_version.py"), ""
    )
    found = checks({**files, **workflow(step), "tox.ini": "[testenv]\ncommands = pytest -x"})
    assert (found == [f"test: {step}"]) if is_enough else (found[-1] == "test: pytest -x")


@pytest.mark.parametrize(("program", "runs_all"), [("run_tests.py", True), ("test_docs.py", False)])
def test_the_projects_own_runner_replaces_pytest_but_one_test_file_does_not(program, runs_all):
    files = {**dict.fromkeys(("test_a.py", "test_b.py", program), ""), **workflow(f"python {program}")}
    assert (PYTEST not in checks(files)) == runs_all


def test_the_standard_test_command_stands_by_in_case_cis_own_cannot_run():
    own = detected({"go.mod": "", "a_test.go": "", **workflow("go test -race ./...")}).checks[-1]
    assert (own.command, own.fallback.command) == ("go test -race ./...", "go test ./...")


def test_pre_commit_hooks_run_at_their_pinned_versions_and_only_check():
    settings = """
        exclude: ^old/
        repos:
        - repo: https://example.com/ruff
          rev: 0a1b2c  # frozen: v0.4.1
          hooks: [{id: ruff, args: [--fix, --preview]}, {id: end-of-file-fixer}]
        - repo: local
          hooks:
          - {id: no-print, language: pygrep, entry: print}
          - {id: vet, language: system, entry: go vet ./..., pass_filenames: false}
          - {id: tidy, language: system, entry: gofmt -w}
    """
    assert checks({".pre-commit-config.yaml": settings}) == [
        "lint: git ls-files -z -- '*.py' | grep -zvE -e '^old/'"
        " | xargs -0 -r uv tool run ruff@0.4.1 check --no-fix --force-exclude --preview",
        "lint: go vet ./...",
        "lint: SKIP=ruff,end-of-file-fixer,vet,tidy uv tool run pre-commit run --all-files",
    ]


def test_commands_for_staged_files_get_every_file_of_their_kind():
    files = {
        ".lintstagedrc": '{"*.{js,ts}": ["sh lint.sh", "prettier --write"]}',
        "lint.sh": '! grep BAD "$@"',
        "lefthook.yml": "pre-commit: {commands: {a: {glob: '*.sh', run: 'shellcheck {staged_files}'}}}",
    }
    assert checks(files) == [
        "lint: git ls-files -z -- '*.sh' | xargs -0 -r shellcheck",
        "lint: git ls-files -z -- '*.js' '*.ts' | xargs -0 -r sh lint.sh",
    ]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"mix.exs": "", "test/a_test.exs": ""}, ("test",)),
        ({"tests/test_a.py": "", "tests/data/page.js": "", "examples/a_test.go": ""}, ()),
        ({"test_a.py": "", "web/package.json": package(test="karma start"), "web/a.spec.ts": ""}, ("web",)),
        (
            {"package.json": package(test="jest"), "a.test.js": "", "native/tests/test_a.c": ""},
            ("native/tests",),
        ),
        ({**workflow("pytest a"), "a/test_a.py": "", "b/test_b.py": ""}, ("b",)),
    ],
)
def test_tests_that_no_check_runs_are_named(files, expected):
    assert detected(files).unreached_tests == expected


def test_files_read_the_same_with_a_byte_order_mark_and_windows_line_ends():
    files = {
        **workflow("make lint"),
        "Makefile": "lint:\n\tgo vet \\\n\t./...\n",
        "package.json": package(test="jest"),
        "pyproject.toml": "[tool.ruff]\n",
        "tox.ini": "[testenv]\ncommands =\n  pytest\n",
    }
    saved = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()}
    assert detected(saved) == detected(files) and len(checks(files)) == 4


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("package.json", '{"scripts": {"test": "jest",}}', "line 1 column"),
        ("pyproject.toml", "[tool.mypy\n", "line 1"),
        (".github/workflows/ci.yml", "on: push\njobs:\n\tmain: {}\n", "on line 3"),
        ("tox.ini", "commands = pytest\n", "no section headers"),
    ],
)
def test_a_file_that_does_not_parse_is_named_with_the_cause(path, text, cause):
    (named,) = detected({path: text, "test_a.py": ""}).damaged_files
    assert path in named and cause in named


@pytest.mark.parametrize(
    ("word", "is_optional"), [("true", True), ("True", True), ("YES", True), ("False", False)]
)
def test_a_ci_job_that_may_fail_is_left_out_however_its_flag_is_spelled(word, is_optional):
    files = {".gitlab-ci.yml": f"types:\n  allow_failure: {word}\n  script: [mypy a.py]\n", "a.py": ""}
    assert bool(checks(files)) != is_optional


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_and_the_case_of_ini_keys_change_no_check(line_end):
    text = "[mypy]\nfiles = a.py\n"
    typed = text.replace("files", "Files").replace("\n", line_end)
    assert checks({"setup.cfg": typed, "a.py": ""}) == checks({"setup.cfg": text, "a.py": ""}) != []


@pytest.mark.parametrize("settings", ['"*.js": eslint\n', '{\n\t"*.js": "eslint"\n}'])
def test_the_settings_of_lint_staged_may_be_yaml_or_json(settings):
    files = {"package.json": package("eslint"), ".lintstagedrc": settings, "a.js": ""}
    assert "eslint" in checks(files)[0] and not detected(files).damaged_files
