""".NET: solutions, projects, and the TRX reports of `dotnet test`."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.files import Folder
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

_PROJECTS = (".csproj", ".fsproj", ".vbproj")
_SOLUTIONS = (".sln", ".slnx")
_TEST_PROJECT = r"Microsoft\.NET\.Test\.Sdk|IsTestProject>true|MSTest|xunit|NUnit|TUnit"
_OUTCOMES: dict[str, Outcome] = {"Passed": "passed", "NotExecuted": "skipped", "Inconclusive": "skipped"}


def _solution(folder: Folder) -> str | None:
    return next((name for name in folder.names if name.endswith(_SOLUTIONS)), None)


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    top = next(filter(_solution, folder.and_parents()), folder)
    if top != folder:
        return Subproject(workspace=top)
    projects = [name for name in folder.files if name.endswith(_PROJECTS)]
    name = _solution(folder) or next(each for each in projects if "/" not in each)
    target = shlex.quote(f"./{name}")
    checks = [(f"dotnet build {target}", name)]
    built = projects if _solution(folder) else [name]
    if any(re.search(_TEST_PROJECT, folder.text(each)) for each in built):
        checks.append((f"dotnet test {target}", name))
    # It writes `obj/`, which is build output, so it runs for each commit. The packages come from NuGet's cache.
    return Subproject(
        [SetupCommand(folder.path, f"dotnet restore {target}", only_dependencies=False)], checks
    )


def _options(words: Words, report: str) -> ReportOptions:
    # MSBuild reads its properties from the environment too, so this also works behind a script.
    folder = posixpath.dirname(report)
    return ReportOptions(variables={"VSTestLogger": "trx", "VSTestResultsDirectory": folder})


def _read_trx(report: bytes) -> Iterator[ReportedTest]:
    # Imported here because `plan show` loads the registry, and must start quickly.
    from xml.etree import ElementTree

    try:
        run = ElementTree.fromstring(report)
    except (SyntaxError, LookupError) as error:
        raise ValueError(f"not a TRX report: {error}") from error
    classes = {
        test.get("id"): method.get("className", "")
        for test in run.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    for result in run.iterfind(".//{*}UnitTestResult"):
        class_name, name = classes.get(result.get("testId"), ""), result.get("testName", "")
        full_name = name if name.startswith(class_name) else f"{class_name}.{name}"
        yield ReportedTest(full_name, _OUTCOMES.get(result.get("outcome", ""), "failed"))


def _counts(output: str) -> Iterator[Counts]:
    for line in lines_matching(r"\w+! +- Failed: +(\d+), Passed: +(\d+), Skipped: +(\d+)", output):
        yield Counts(passed=int(line[2]), failed=int(line[1]), skipped=int(line[3]))
    for line in lines_matching(r" +failed: (\d+)\n +succeeded: (\d+)\n +skipped: (\d+)", output):
        yield Counts(passed=int(line[2]), failed=int(line[1]), skipped=int(line[3]))


TOOLCHAIN = Toolchain(
    name="dotnet",
    suffixes=(".cs", ".fs", ".vb"),
    manifests=r"[^/]+\.([cf]sproj|vbproj|slnx?)",
    install_inputs=r"Directory\.\w+\.props|packages\.lock\.json|global\.json|(?i:nuget\.config)",
    folder_scoped=(".cs",),
    check_settings=r".*\.runsettings",
    project=_project,
    download=DownloadRules(plain_installs=r"dotnet restore"),
    has_projects_in_test_folders=True,
    tools=(
        Tool("dotnet test", "test", selectors=r"--filter \S+"),
        Tool("dotnet build", "build"),
        Tool("dotnet format", "format", only_with="--verify-no-changes"),
        Tool("csharpier", "format", r"dotnet csharpier", only_with="(--)?check"),
        Tool("dotnet restore", "setup", r"dotnet (restore|clean|tool|workload|--info)"),
        Tool("dotnet publish", "publish", r"dotnet (publish|nuget push)"),
    ),
    result_readers=(ResultReader("dotnet test", _options, r"\.trx$", _read_trx, count=_counts),),
    build_output=("obj", "bin/Debug", "bin/Release", "TestResults"),
    shared_output_variables=("ArtifactsPath", "BaseOutputPath", "BaseIntermediateOutputPath"),
    # Build servers would outlive the check, and serve other trees.
    fixed_variables={"MSBUILDDISABLENODEREUSE": "1", "UseSharedCompilation": "false"},
    home=HomeFiles(
        caches=(
            PackageCache(".nuget/packages", variable="NUGET_PACKAGES", used_in_place=True, packages=("*/*",)),
        ),
        settings=(".nuget/NuGet/NuGet.Config",),
        installed=(".dotnet/tools",),
        fixed_temp=("/tmp/.dotnet",),
        path_variables="DOTNET_ROOT",
        token_variables="NUGET_.*|NuGetPackageSourceCredentials_.*",
    ),
)
