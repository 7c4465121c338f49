"""Maven, whose Surefire and Failsafe plugins write JUnit reports into the tree."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import (
    CommandContext,
    DownloadRules,
    SetupCommand,
    Subproject,
    Tool,
    Toolchain,
    Words,
)
from orchestrator.toolchains.reports import (
    Counts,
    ReportOptions,
    ResultReader,
    junit_by_class,
    lines_matching,
)

_MVN = r"(mvn|(sh )?\./mvnw)"
_OPTION = r"(-D|-f|--file|-pl|-P|-T|-s|--settings) \S+|-\S+|clean"
_CHECKING_GOAL = r"[\w.:-]+:(check|validate)"
_SKIPS_TESTS = r"(?=.* -D ?(skipTests|maven\.test\.skip))"


def _goals(goals: str) -> str:
    """A whole command that has one of these goals, and no goal but checks."""
    return rf"{_MVN}(?=.* ({goals})( |$))( (?>({_OPTION}|{goals}|compile|{_CHECKING_GOAL})(?= |$)))+$"


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    parents = [each for each in folder.parents() if "<module>" in each.text("pom.xml")]
    if parents:
        return Subproject(workspace=parents[-1])
    program = "sh ./mvnw" if folder.has("mvnw") and not folder.tree.host.has_program("mvn") else "mvn"
    has_tests = any("src/test/" in name for name in folder.files)
    # Only set-up has the user's cache and logins. Whatever this misses, the build fetches by itself.
    fetch = SetupCommand(folder.path, f"({program} -B -q dependency:go-offline || true)")
    return Subproject([fetch], [(f"{program} -B verify{'' if has_tests else ' -DskipTests'}", "pom.xml")])


def _adapt(command: str, context: CommandContext) -> str:
    """`install` would put this tree's build in `~/.m2`, where other trees would find it."""
    return re.sub(r"(?<= )install(?= |$)", "verify", command) if re.match(_MVN, command) else command


def _options(words: Words, report: str) -> ReportOptions:
    globs = ("**/target/surefire-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml")
    return ReportOptions(("--fail-at-end",), tree_reports=globs)


def _counts(output: str) -> Iterator[Counts]:
    totals = (
        r"(?:\[\w+\] )?Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)(?:, Flakes: \d+)?$"
    )
    for line in lines_matching(totals, output):
        ran, failures, errors, skipped = map(int, line.groups())
        yield Counts(ran - failures - errors - skipped, failures + errors, skipped)
    for _ in lines_matching(r"\[INFO\] (No tests to run|Tests are skipped)\.", output):
        yield Counts()


TOOLCHAIN = Toolchain(
    name="maven",
    suffixes=(".java", ".kt", ".groovy"),
    manifests=r"pom\.xml",
    test_files=r".*IT\.java|Test[A-Z].*\.java",
    folder_scoped=(".java", ".kt"),
    project=_project,
    download=DownloadRules(plain_installs=r"(mvn|\./mvnw)( -[Bq])* dependency:(go-offline|resolve)"),
    tools=(
        Tool("mvn deploy", "publish", rf"{_MVN}.* (deploy|release:\S+|site-deploy)"),
        Tool("mvn build", "build", _SKIPS_TESTS + _goals("test|package|verify|install")),
        Tool("mvn", "test", _goals("test|package|verify|install")),
        Tool("mvn build", "build", _goals("compile|test-compile")),
        Tool("mvn check", "lint", _goals(_CHECKING_GOAL), selectors=_CHECKING_GOAL),
    ),
    result_readers=(
        ResultReader("mvn", _options, r"(surefire|failsafe)-reports/", junit_by_class, count=_counts),
    ),
    adapt=_adapt,
    build_output=("target", "*.class"),
    home=HomeFiles(
        caches=(
            PackageCache(
                ".m2/repository",
                used_in_place=True,
                rewritten=("*.repositories", "*.properties", "*.lastUpdated", "*.xml"),
            ),
            PackageCache(".m2/wrapper", used_in_place=True, packages=("dists/*/*",)),
        ),
        settings=(".m2/settings.xml", ".m2/toolchains.xml"),
        logins=(".m2/settings-security.xml",),
        installed=(".sdkman/candidates", ".jdks", "Library/Java"),
        path_variables="(JAVA|JDK|MAVEN|M2|KOTLIN|ANDROID)_HOME|ANDROID_SDK_ROOT|CLASSPATH",
        token_variables="MAVEN_.*",
        variables={"JAVA_TOOL_OPTIONS": '{value} -Duser.home="{home}" -Djava.io.tmpdir="{temp}"'},
    ),
)
