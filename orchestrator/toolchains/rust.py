"""Rust: Cargo, clippy and rustfmt."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.files import Folder, strings
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import DownloadRules, SetupCommand, Subproject, Tool, Toolchain, Words
from orchestrator.toolchains.reports import (
    Counts,
    Outcome,
    ReportedTest,
    ReportOptions,
    ResultReader,
    labelled_counts,
    lines_matching,
)

_CARGO = r"cargo( \+stable)?( --?(locked|verbose|v|q|quiet))*"
_SELECTORS = (
    r"--(lib|bins|doc|tests|examples|all-targets|all-features|no-default-features)"
    r"|(-p|-F|--features|--test)[ =]\S+"
)
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def with_inline_tests_of(code: str, tests: str) -> str | None:
    """By custom, a file's module of tests comes last."""
    own, other = (
        re.split(r"(?=#\[cfg\(test\)\]\s*mod \w+\s*\{)", text, maxsplit=1) for text in (code, tests)
    )
    return f"{own[0]}\n{other[1]}" if other[1:] and other[1:] != own[1:] else None


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    workspace = next(
        (each for each in folder.and_parents() if "workspace" in each.toml("Cargo.toml")), folder
    )
    excluded = strings(workspace.toml("Cargo.toml"), "workspace", "exclude")
    if workspace != folder and workspace.route_to(folder) not in excluded:
        return Subproject(workspace=workspace)
    checks = [("cargo test --workspace", "Cargo.toml")]
    if settings := folder.first("clippy.toml", ".clippy.toml"):
        checks.append(("cargo clippy --workspace -- -D warnings", settings))
    if settings := folder.first("rustfmt.toml", ".rustfmt.toml"):
        checks.append(("cargo fmt --all --check", settings))
    return Subproject([SetupCommand(folder.path, "cargo fetch")], checks)


def _options(words: Words, report: str) -> ReportOptions:
    return ReportOptions(() if "--no-fail-fast" in words else ("--no-fail-fast",))


def _tests(output: str) -> Iterator[ReportedTest]:
    """Stable Rust has no report format, but the test harness prints one line for each test."""
    target = ""
    header = r" +(?:Running (?:unittests )?(\S+) \(.*?([^/]+?)-\w+\)|Doc-tests (\S+))$"
    for line in lines_matching(rf"{header}|test (.+?) \.\.\. (ok|FAILED|ignored)\b", output):
        if line[4]:
            # A doc-test is named by its line, which moves whenever the code above it changes.
            name = re.sub(r" \(line \d+\)", "", line[4])
            yield ReportedTest(f"{target} > {name}" if target else name, _OUTCOMES[line[5]])
        else:
            target = f"{line[3]} doc-tests" if line[3] else f"{line[2]} {line[1]}"


def _counts(output: str) -> Iterator[Counts]:
    for line in lines_matching(r"test result: \w+\. (.*)| +Summary \[.*\] \d+ tests? run: (.*)", output):
        yield labelled_counts(line[1] or line[2], "passed", "failed", "ignored|skipped")


TOOLCHAIN = Toolchain(
    name="rust",
    suffixes=(".rs",),
    manifests=r"Cargo\.toml",
    download=DownloadRules(lists=r"Cargo\.(toml|lock)", plain_installs="cargo fetch( --locked)?"),
    install_inputs=r"Cargo\.lock|rust-toolchain(\.toml)?",
    with_inline_tests_of=with_inline_tests_of,
    check_settings=r"\.?(rustfmt|clippy)\.(ini|toml)",
    project=_project,
    tools=(
        Tool(
            "cargo for another platform",
            "unsuitable",
            r"cargo (\+(?!stable)\S+|.*--target[ =]\S+|bench|miri)",
            keeps_going_with="--no-fail-fast",
        ),
        Tool("cargo test, build only", "build", rf"{_CARGO} test.* --no-run"),
        Tool(
            "cargo test",
            "test",
            rf"{_CARGO} test",
            selectors=_SELECTORS,
            narrowing=r"--(doc|lib|bins?|test|examples?)|-p",
            keeps_going_with="--no-fail-fast",
        ),
        Tool("cargo build", "build", rf"{_CARGO} (build|check)", selectors=_SELECTORS),
        Tool("cargo doc", "lint", rf"{_CARGO} doc"),
        Tool("cargo clippy", "lint", rf"{_CARGO} clippy", selectors=_SELECTORS),
        Tool("cargo fmt", "format", rf"{_CARGO} fmt", only_with="--check"),
        Tool("rustup", "setup", r"rustup|cargo (install|fetch|update|generate-lockfile|nextest)"),
        Tool("cargo publish", "publish"),
    ),
    result_readers=(ResultReader("cargo test", _options, read_output=_tests, count=_counts),),
    ci_actions={
        "actions-rs/cargo": "cargo {command} {args}",
        "actions-rs/clippy-check": "cargo clippy {args}",
        "actions-rust-lang/rustfmt": "cargo fmt --all --check",
    },
    ci_variables=("RUSTFLAGS", "RUSTDOCFLAGS"),
    hook_commands={"fmt": ("cargo fmt --all --check", ""), "clippy": ("cargo clippy -- -D warnings", "")},
    build_output=("target",),
    shared_output_variables=("CARGO_BUILD_TARGET_DIR",),
    # A relative path is taken from the folder in which cargo starts, and wins over `~/.cargo/config.toml`.
    fixed_variables={"CARGO_TARGET_DIR": "target", "CARGO_BUILD_BUILD_DIR": "target"},
    home=HomeFiles(
        caches=(
            PackageCache(
                ".cargo/registry",
                used_in_place=True,
                packages=("src/*/*",),
                rewritten=("index/*/config.json",),
            ),
            PackageCache(".cargo/git", used_in_place=True, packages=("db/*", "checkouts/*/*")),
        ),
        locks=(".cargo/.package-cache", ".cargo/.package-cache-mutate"),
        settings=(".cargo/config.toml", ".cargo/config"),
        logins=(".cargo/credentials.toml", ".cargo/credentials"),
        sought_upwards=".cargo/config.toml .cargo/config rust-toolchain.toml rustfmt.toml .rustfmt.toml",
        installed=(".rustup", ".cargo/bin"),
        moved_by={".cargo": "CARGO_HOME", ".rustup": "RUSTUP_HOME"},
        token_variables="CARGO_REGISTRIES_.*",
        variables={"CARGO_CACHE_AUTO_CLEAN_FREQUENCY": "never"},
    ),
)
