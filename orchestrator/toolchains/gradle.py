"""Gradle, which writes JUnit reports into the tree."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import CommandContext, SetupCommand, Subproject, Tool, Toolchain, Words
from orchestrator.toolchains.reports import (
    Counts,
    ReportOptions,
    ResultReader,
    junit_by_class,
    lines_matching,
)

_GRADLE = r"(gradle|(sh )?\./gradlew)"
_SETTINGS = ("settings.gradle", "settings.gradle.kts")
_BUILDING = r"assemble\w*|classes|testClasses|compile\w+|jar"
_LINTING = r"\w+Check|checkstyle\w+|detekt\w*|lint(Debug|Release)?|pmd\w+|spotbugs\w+"
_TESTING = r"build|check|test\w*|(jvm|unit)Test"


def _tasks(tasks: str) -> str:
    """A whole command that has one of these tasks, and no task but checks."""
    any_task = rf"(\S*:)?({_BUILDING}|{_LINTING}|{_TESTING}|clean|jacoco\w+)"
    return rf"{_GRADLE}(?=.* (\S*:)?({tasks})( |$))( (?>(--\S+|-[^-]\S*|{any_task})(?= |$)))+$"


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    top = [folder, *(each for each in folder.and_parents() if each.has(*_SETTINGS))][-1]
    if top != folder or folder.path.endswith("buildSrc"):
        return Subproject(workspace=top)
    program = "sh ./gradlew" if folder.has("gradlew") else "gradle"
    task = "check" if folder.matching(r"(.*/)?src/\w*[tT]est/.*") else "assemble"
    origin = folder.first("build.gradle", "build.gradle.kts", *_SETTINGS) or ""
    # Only set-up has the user's cache and logins. Whatever this misses, the build fetches by itself.
    fetch = SetupCommand(folder.path, f"({program} --no-daemon --quiet dependencies || true)")
    return Subproject([fetch], [(f"{program} {task}", origin)])


def _adapt(command: str, context: CommandContext) -> str:
    """A daemon would outlive the check, and the build cache is shared between trees, and a scan is uploaded."""
    options = [each for each in ("--no-daemon", "--no-build-cache") if each not in command]
    return " ".join((command.replace(" --scan", ""), *options)) if re.match(_GRADLE, command) else command


def _options(words: Words, report: str) -> ReportOptions:
    return ReportOptions(("--continue",), tree_reports=("**/build/test-results/**/TEST-*.xml",))


def _counts(output: str) -> Iterator[Counts]:
    for line in lines_matching(r"(\d+) tests? completed, (\d+) failed(?:, (\d+) skipped)?", output):
        ran, failed, skipped = (int(each or 0) for each in line.groups())
        yield Counts(ran - failed - skipped, failed, skipped)


TOOLCHAIN = Toolchain(
    name="gradle",
    suffixes=(".java", ".kt", ".groovy"),
    manifests=r"(build|settings)\.gradle(\.kts)?",
    install_inputs=r"gradle\.(properties|lockfile)|libs\.versions\.toml",
    project=_project,
    tools=(
        Tool("gradle publish", "publish", rf"{_GRADLE}.* (\S*:)?(publish|upload|release)\w*"),
        Tool("gradle build", "build", rf"(?=.* -x test){_tasks('build')}"),
        Tool("gradle", "test", _tasks(_TESTING), selectors=_TESTING),
        Tool("gradle lint", "lint", _tasks(_LINTING), selectors=_LINTING),
        Tool("gradle build", "build", _tasks(_BUILDING)),
    ),
    result_readers=(ResultReader("gradle", _options, r"build/test-results/", junit_by_class, count=_counts),),
    adapt=_adapt,
    build_output=("build", "*.class"),
    scratch=(".gradle",),
    home=HomeFiles(
        caches=(
            PackageCache(
                ".gradle/caches/modules-2",
                used_in_place=True,
                packages=("files-*/*/*/*/*",),
                rewritten=("metadata-*", "*.lock", "gc.*"),
            ),
            PackageCache(
                ".gradle/wrapper/dists", used_in_place=True, packages=("*/*/*",), rewritten=("*.lck",)
            ),
            PackageCache(".gradle/jdks", used_in_place=True, packages=("*",), rewritten=("*.lock",)),
        ),
        settings=(".gradle/gradle.properties", ".gradle/init.gradle"),
        moved_by={".gradle": "GRADLE_USER_HOME"},
        path_variables="GRADLE_HOME",
        token_variables="ORG_GRADLE_PROJECT_.*",
    ),
)
