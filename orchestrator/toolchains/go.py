"""Go: modules, `go test`, `go vet` and `gofmt`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from orchestrator.toolchains.files import Folder, parse_mapping
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import DownloadRules, SetupCommand, Subproject, Tool, Toolchain, Words
from orchestrator.toolchains.reports import (
    Counts,
    Outcome,
    ReportedTest,
    ReportOptions,
    ResultReader,
    lines_matching,
)

_LINTER_SETTINGS = (".golangci.yml", ".golangci.yaml", ".golangci.toml", ".golangci.json")
_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    # With a single main package, `go build` would leave its program in the tree.
    checks = [("go build -o /dev/null ./...", "go.mod"), ("go vet ./...", "go.mod")]
    if settings := folder.first(*_LINTER_SETTINGS):
        checks.append(("golangci-lint run", settings))
    checks.append(('test -z "$(gofmt -l . | tee /dev/stderr)"', "go.mod"))
    if any(name.endswith("_test.go") for name in folder.files):
        checks.append(("go test ./...", "go.mod"))
    return Subproject([SetupCommand(folder.path, "go mod download")], checks)


def _options(words: Words, report: str) -> ReportOptions:
    # `-json` must not go in GOFLAGS: it makes `go vet` succeed whatever it finds. `-count` turns off the cache.
    repeats = any(word.startswith("-count") for word in words)
    return ReportOptions(("-json",) if repeats else ("-json", "-count=1"), {"GOFLAGS": "-v -count=1"})


def _event(line: str) -> dict[str, Any]:
    return parse_mapping(line, json.loads) if line.startswith("{") and '"Action":' in line else {}


def _tests(output: str) -> Iterator[ReportedTest]:
    """From `go test -json`, or from the text of `go test -v`, which names a package after its tests."""
    waiting: list[tuple[str, Outcome]] = []
    failed_packages = set()
    for line in output.split("\n"):
        event = _event(line)
        package, outcome = event.get("Package"), _OUTCOMES.get(str(event.get("Action")))
        if outcome and "Test" in event:
            if outcome == "failed":
                failed_packages.add(package)
            yield ReportedTest(f"{package} > {event['Test']}", outcome)
        elif outcome == "failed" and package not in failed_packages:
            yield ReportedTest(f"{package} (does not build, or stopped early)", outcome)
        elif test := re.match(r" *--- (PASS|FAIL|SKIP): (\S+) \(", line):
            waiting.append((test[2], _OUTCOMES[test[1].lower()]))
        elif end := re.match(r"(ok  |FAIL)\t(\S+)", line):
            yield from (ReportedTest(f"{end[2]} > {name}", each) for name, each in waiting)
            if end[1] == "FAIL" and all(each != "failed" for _, each in waiting):
                yield ReportedTest(f"{end[2]} (does not build, or stopped early)", "failed")
            waiting = []
    yield from (ReportedTest(name, each) for name, each in waiting)


def _counts(output: str) -> Iterator[Counts]:
    """Without `-v`, go only says which packages passed. Each then counts as one test."""
    text = _readable(output)
    is_verbose = '"Action":' in output or any(lines_matching("=== RUN", text))
    for line in lines_matching(r"(ok  |\?   )\t\S+\t(.*)|go: warning: .* matched no packages", text):
        ran = line[1] == "ok  " and "no tests to run" not in line[2]
        yield Counts(passed=int(ran and not is_verbose))


def _readable(output: str) -> str:
    """The text that `go test` prints without `-json` and `-v`: nothing about the tests that pass."""
    if '"Action":' not in output:
        return re.sub(r"(?m)^(=== (RUN|PAUSE|CONT|NAME) | *--- PASS: ).*\n", "", output)
    lines = [(line, _event(line)) for line in output.splitlines(keepends=True)]
    ended = (event for _, event in lines if event.get("Action") in ("pass", "skip") and "Test" in event)
    quiet = {(event.get("Package"), event["Test"]) for event in ended}
    shown = (
        str(event.get("Output", "")) if event else line
        for line, event in lines
        if (event.get("Package"), event.get("Test")) not in quiet
    )
    return "".join(text for text in shown if not text.startswith("=== "))


TOOLCHAIN = Toolchain(
    name="go",
    suffixes=(".go",),
    manifests=r"go\.mod",
    download=DownloadRules(lists=r"go\.(mod|sum|work)", plain_installs="go mod download"),
    install_inputs=r"go\.(sum|work)",
    folder_scoped=(".go",),
    check_settings=r"\.golangci\.\w+",
    project=_project,
    tools=(
        Tool("go test, benchmarks", "unsuitable", r"go test.* -(bench|fuzz)\S*"),
        Tool(
            "go test",
            "test",
            not_with=r"-update",
            selectors=r"-(tags|run)[ =]\S+",
            narrowing=r"-run[ =]\^?\w+\S*",
        ),
        Tool("go vet", "lint"),
        Tool("go build", "build"),
        Tool("go get", "setup", r"go (get|install|mod (download|verify))"),
        Tool("go fmt", "rewrite", r"go (fmt|fix|generate|mod (tidy(?! -diff)|vendor))"),
        Tool("go list", "helper", r"go (list|env|version|clean|tool cover|mod tidy)"),
        # gofmt succeeds whatever it finds, so it only checks inside a comparison.
        Tool("gofmt", "format", r"test -z (\$\(|`)gofmt .*"),
        Tool("gofmt listing", "helper", r"gofmt|goimports|gofumpt", not_with=r"-\w*w\w*"),
        Tool("golangci-lint", "lint", r"golangci-lint run"),
        Tool("staticcheck", "lint"),
        Tool("gotestsum", "setup"),
    ),
    result_readers=(
        ResultReader("go test", _options, read_output=_tests, count=_counts, readable=_readable),
    ),
    ci_actions={
        "golangci/golangci-lint-action": "golangci-lint run {args}",
        "dominikh/staticcheck-action": "staticcheck ./...",
    },
    ci_variables=("CGO_ENABLED", "GOEXPERIMENT"),
    home=HomeFiles(
        caches=(
            # With an empty one, every worktree would compile the standard library.
            PackageCache(".cache/go-build", variable="GOCACHE", used_in_place=True, rewritten=("*.txt",)),
            PackageCache(
                "go/pkg/mod",
                variable="GOMODCACHE",
                used_in_place=True,
                packages=("*@v[0-9]*",),
                rewritten=("*lock", "*/list"),
            ),
        ),
        settings=(".config/go/env", "Library/Application Support/go/env"),
        moved_by={"go": "GOPATH"},
        path_variables="GOROOT",
        token_variables="GOPROXY|GOAUTH",
    ),
)
