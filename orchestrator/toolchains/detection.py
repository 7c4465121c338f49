"""Find a project's set-up commands and checks from its files."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from orchestrator.toolchains import calls, ci, generic, hooks, registry, script_names
from orchestrator.toolchains.files import FileTree, Folder, Host
from orchestrator.toolchains.model import (
    CHECK_ORDER,
    CandidateCheck,
    CommandContext,
    Detection,
    NotAdopted,
    SetupCommand,
    Subproject,
    Toolchain,
    Words,
    in_folder,
)
from orchestrator.toolchains.selection import Proposal, Selection
from orchestrator.toolchains.tool_runs import AdoptedRuns, ToolRun

_FOREIGN = (
    r"(^|/)(_*fixtures?_*|testdata|vendor|third[_-]?party|node_modules|extern(al)?|templates?|\.\w+)(/|$)"
)
"""Folders whose manifests and tests are never the project's own."""
_SIDE = (
    r"(^|/)(docs?|website|examples?|samples?|demos?|playground|bench(es|marks?)?"
    r"|perf[\w-]*|fuzz|e2e|tests?|spec)(/|$)"
)
"""Folders that are not a project of their own, if they lie inside one."""


def detect(files: Collection[str], read: Callable[[str], str], host: Host) -> Detection:
    """`files` are the paths that a commit tracks, and `read` gives the text of one of them."""
    tree = FileTree(files, read, host)
    top = tree.folder("")
    ci_jobs = list(ci.jobs(top))
    projects = _Projects(tree, _ci_installs(ci_jobs))
    selection = Selection(projects.adapt, projects.is_member)
    for job in ci_jobs:
        for proposal in job:
            selection.consider(proposal)
    for folder in projects.folders():
        _consider_scripts(folder, selection)
    for found in hooks.proposals(top, projects.folders()):
        match found:
            case Proposal():
                selection.consider(found)
            case CandidateCheck():
                selection.checks.append(found)
            case NotAdopted():
                selection.not_adopted.append(found)
    for _, folder, project in projects.each():
        for command, origin in project.checks:
            selection.consider(Proposal("standard", folder, command, folder.join(origin)))
    return Detection(
        setup=projects.setup(selection.adopted.runs),
        checks=tuple(sorted(selection.checks, key=lambda check: CHECK_ORDER.index(check.kind))),
        not_adopted=tuple(selection.not_adopted),
        unreached_tests=projects.unreached_tests(selection.adopted),
        damaged_files=tuple(
            f"what {path} names: it does not parse ({why})" for path, why in tree.damaged.items()
        ),
    )


def _ci_installs(jobs: Sequence[Sequence[Proposal]]) -> dict[str, list[Words]]:
    """By folder: the install commands of the CI jobs that check something."""
    installs: dict[str, list[Words]] = defaultdict(list)
    for job in jobs:
        programs = [call for step in job for call in calls.programs(step.text, step.folder)]
        if any(call.effect in CHECK_ORDER and call.kind != "build" for call in programs):
            for call in programs:
                if call.effect == "setup":
                    installs[call.folder.path].append(call.command.words)
    return installs


def _consider_scripts(folder: Folder, selection: Selection) -> None:
    for runner in (runner for toolchain in registry.TOOLCHAINS for runner in toolchain.task_runners):
        declared = list(runner.declared(folder))
        names = {script.name for script in declared}
        # Short names first: `lint` may run `lint:css`, and then stands for it.
        for script in sorted(declared, key=lambda script: (script.name in ("all", "ci"), len(script.name))):
            origin = folder.join(script.origin)
            if script_names.is_nominated(script.name, names):
                selection.consider(Proposal("script", folder, script.command, origin))
            elif script_names.is_test_variant(script.name) and not _is_run(script.command, folder, selection):
                reason = "it may need services or a browser"
                selection.not_adopted.append(
                    NotAdopted(in_folder(folder.path, script.command), origin, reason)
                )


def _is_run(command: str, folder: Folder, selection: Selection) -> bool:
    adopted = {(run.call.folder.path, run.call.command.words) for run in selection.adopted.runs}
    return any((call.folder.path, call.command.words) in adopted for call in calls.programs(command, folder))


class _Projects:
    """The folders of a tree that are projects, for each toolchain."""

    def __init__(self, tree: FileTree, ci_installs: dict[str, list[Words]]) -> None:
        self._tree = tree
        self._ci_installs = ci_installs
        self._top = tree.folder("")
        self._hook_versions = hooks.pinned_versions(self._top)
        self._tests = [path for path in filter(registry.is_test, tree.paths) if not re.search(_FOREIGN, path)]
        manifests = list(filter(registry.is_manifest, tree.paths))
        self._manifest_folders = {posixpath.dirname(path) for path in manifests}
        self._found = {each.name: self._projects_of(each, manifests) for each in registry.TOOLCHAINS}

    def _projects_of(self, toolchain: Toolchain, manifests: Sequence[str]) -> dict[str, Subproject]:
        own = (path for path in manifests if re.fullmatch(toolchain.manifests, posixpath.basename(path)))
        paths = {path for path in map(posixpath.dirname, own) if not self._is_left_out(path, toolchain)}
        tests = (path for path in self._tests if path.endswith(toolchain.suffixes))
        if not toolchain.needs_manifest and any(not self._nearest(path, paths) for path in tests):
            paths.add("")
        return {
            path: toolchain.project(self._tree.folder(path), self._ci_installs.get(path, ()))
            for path in sorted(paths)
        }

    def _is_left_out(self, path: str, toolchain: Toolchain) -> bool:
        if path in self._ci_installs or (
            toolchain.has_projects_in_test_folders and registry.is_for_tests(f"{path}/")
        ):
            return False
        is_inside_project = self._nearest(posixpath.dirname(path), self._manifest_folders) is not None
        is_documentation = bool(re.match(r"docs?(/|$)", path))
        return is_documentation or bool(
            re.search(_FOREIGN, path) or (is_inside_project and re.search(_SIDE, path))
        )

    def _nearest(self, path: str, among: Collection[str]) -> Folder | None:
        return next((each for each in self._tree.folder(path).and_parents() if each.path in among), None)

    def each(self) -> Iterator[tuple[Toolchain, Folder, Subproject]]:
        for toolchain in registry.TOOLCHAINS:
            for path, project in self._found[toolchain.name].items():
                yield toolchain, self._tree.folder(path), project

    def folders(self) -> list[Folder]:
        """The top of the repository, then each project's folder. A workspace's packages follow it in order."""
        ordered = {self._top: None}
        found = sorted(self.each(), key=lambda each: each[1].path)
        for _, folder, project in found:
            ordered |= dict.fromkeys((folder, *project.members))
        is_project = {"", *(folder.path for _, folder, _ in found)}
        return [folder for folder in ordered if folder.path in is_project]

    def is_member(self, package: Folder, workspace: Folder) -> bool:
        found = (projects.get(package.path) for projects in self._found.values())
        return any(project is not None and project.workspace == workspace for project in found)

    def adapt(self, call: calls.ProgramCall, packages: Sequence[str]) -> str:
        """The call's text, changed by each toolchain that it involves so that it runs after our set-up."""
        kept = call.typed.without_first(call.replaced_words)
        text = " ".join(kept.spelled)
        for toolchain in registry.TOOLCHAINS:
            if involved := [each for each in call.walk() if each.toolchain is toolchain]:
                project = self._nearest(call.folder.path, self._found[toolchain.name]) or self._top
                context = CommandContext(
                    folder=call.folder,
                    project=project,
                    tools=[each.tool.name for each in involved if each.tool],
                    packages=packages,
                    ci_installs=self._ci_installs.get(project.path, ()),
                    hook_versions=self._hook_versions,
                )
                text = toolchain.adapt(text, context)
        launcher_assignments = kept.assignments[len(call.typed.assignments) :]
        return " ".join((*launcher_assignments, text))

    def setup(self, runs: Sequence[ToolRun]) -> tuple[SetupCommand, ...]:
        """A project inside another is set up only if some check runs in it."""
        commands: list[SetupCommand] = []
        for _, folder, project in self.each():
            is_outermost = not any(each.path in self._manifest_folders for each in folder.parents())
            is_checked = any(
                folder.contains(path) for run in runs for path in (run.call.folder.path, *run.paths)
            )
            if is_outermost or is_checked:
                commands += project.setup
        return tuple(sorted(dict.fromkeys(commands), key=lambda command: not command.only_dependencies))

    def unreached_tests(self, adopted: AdoptedRuns) -> tuple[str, ...]:
        folders = set()
        for path in self._tests:
            if path.endswith(".sh") and not re.search(_SIDE, posixpath.dirname(path)):
                continue  # such as `scripts/test.sh`, which runs tests and was considered as a script
            if not self._is_reached(path, adopted) and not self._is_in_left_out_folder(path):
                folders.add(posixpath.dirname(path) or ".")
        outermost = (each for each in folders if not self._nearest(posixpath.dirname(each), folders))
        return tuple(sorted(outermost))

    def _is_in_left_out_folder(self, test: str) -> bool:
        outside_tests = re.split(r"(?:^|/)(?:tests?|spec)/", test)[0]
        return bool(re.search(_SIDE, posixpath.dirname(f"{outside_tests}/")))

    def _is_reached(self, test: str, adopted: AdoptedRuns) -> bool:
        """A file that only lies in a test folder may be a fixture, so any runner above it will do."""
        folder = self._tree.folder(posixpath.dirname(test))
        above = [run for run in adopted.at_or_above(folder) if run.call.kind == "test"]
        if not registry.has_test_name(test):
            return bool(above)
        for run in above:
            toolchain = run.call.toolchain
            if toolchain is None or toolchain is generic.TOOLCHAIN or test.endswith(".sh"):
                return True
            project = self._nearest(test, self._found[toolchain.name]) or run.call.folder
            is_its_project = project.contains(run.call.folder.path) or any(map(project.contains, run.paths))
            is_in_its_workspace = self.is_member(project, run.call.folder)
            is_run = test.endswith(toolchain.suffixes) and run.reaches(test)
            if is_run and (is_its_project or is_in_its_workspace):
                return True
        return False
