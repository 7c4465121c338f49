"""Which package manager a Node project uses, which packages form its workspace, and how it is installed."""

import fnmatch
import graphlib
import json
import posixpath
import re
import shlex
from collections.abc import Iterator

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder, parse_mapping, string, strings, strings_at_any_depth, table
from orchestrator.toolchains.model import SetupCommand, Words

MANIFEST = "package.json"
_VERSION_KEYS = """
    dependencies devDependencies optionalDependencies peerDependencies overrides resolutions catalog catalogs
    workspaces.catalog workspaces.catalogs pnpm.overrides pnpm.packageExtensions
"""
DEPENDENCY_KEYS = (*_VERSION_KEYS.split(), "name", "version", "private", "workspaces", "peerDependenciesMeta")
"""The keys of a manifest that say what to install, and name no code to run."""
_LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_PNPM_BY_LOCK_FORMAT = {"5": "7", "6": "8"}
_LIFECYCLE = ("postinstall", "prepare")
_INSTALLS_HOOKS = r"husky|lefthook|simple-git-hooks|git config|pre-commit install"
_FROM_GIT = (
    r"""\b(?:git(?:\+\w+)?|github|gitlab|bitbucket|exec):[^\s"']+|://[^\s"']+\.git\b|/codeload\.[^\s"']+"""
)
_PNPM_RUNS_CODE = r"\b(?:configDependencies|ignoreScripts|\w*[pP]npmfile):.*"

_CHECK_SETTINGS = ("jest", "mocha", "ava", "tap", "c8", "nyc", "eslintConfig", "prettier", "xo", "standard")


def scripts(folder: Folder) -> dict[str, str]:
    return {
        name: text for name, text in table(folder.json(MANIFEST), "scripts").items() if isinstance(text, str)
    }


def with_old_settings(old: str, new: str) -> str | None:
    """The new manifest with the old scripts and tool settings. None if it has them already."""
    before, after = parse_mapping(old, json.loads), parse_mapping(new, json.loads)
    restored = {key: value for key, value in after.items() if key not in _CHECK_SETTINGS}
    restored |= {key: before[key] for key in _CHECK_SETTINGS if key in before}
    if old_scripts := table(before, "scripts"):
        hooks = {prefix + name for name in old_scripts for prefix in ("pre", "post")}
        added = {name: text for name, text in table(after, "scripts").items() if name not in hooks}
        restored["scripts"] = added | old_scripts
    return None if restored == after else json.dumps(restored, indent=2, ensure_ascii=False) + "\n"


def built_when_downloaded(name: str, text: str) -> list[str]:
    """A package from git is built before it is packed. In a manifest, `owner/name` stands for one on GitHub."""
    if name != MANIFEST:
        return re.findall(f"{_FROM_GIT}|{_PNPM_RUNS_CODE}", text)
    manifest = parse_mapping(text, json.loads)
    versions = strings_at_any_depth([table(manifest, *key.split(".")) for key in _VERSION_KEYS.split()])
    return [version for version in versions if re.search(rf"{_FROM_GIT}|^\w[\w-]*/|^git@", version)]


def _dependencies(folder: Folder) -> list[str]:
    groups = ("dependencies", "devDependencies", "optionalDependencies")
    return [name for group in groups for name in table(folder.json(MANIFEST), group)]


def depends_on(folder: Folder, package: str) -> bool:
    return package in _dependencies(folder) or package in _dependencies(workspace_of(folder))


def provides_program(folder: Folder, program: str) -> bool:
    """Going by its name: `terser`, `@swc/cli` and `postcss-cli` each provide the program that they are named for."""
    names = (name for each in folder.and_parents() for name in _dependencies(each))
    return any(
        program in name.lstrip("@").removesuffix("-cli").split("/") for name in names if "@types/" not in name
    )


def _member_patterns(folder: Folder) -> list[str]:
    manifest = folder.json(MANIFEST)
    declared = strings(manifest, "workspaces") + strings(manifest, "workspaces", "packages")
    if folder.has("pnpm-workspace.yaml"):
        declared += strings(folder.yaml("pnpm-workspace.yaml"), "packages")
    return declared


def _is_member(workspace: Folder, folder: Folder) -> bool:
    path = workspace.route_to(folder)

    def matches(pattern: str) -> bool:
        pattern = posixpath.normpath(pattern.removeprefix("!"))
        return fnmatch.fnmatchcase(path, pattern.replace("**/", "*")) and (
            "**" in pattern or pattern.count("/") == path.count("/")
        )

    matching = list(filter(matches, _member_patterns(workspace)))
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def workspace_of(folder: Folder) -> Folder:
    """The folder that installs this package's dependencies. That may be its own."""
    return next((each for each in folder.parents() if _is_member(each, folder)), folder)


def _nested_packages(folder: Folder) -> list[str]:
    return [posixpath.dirname(name) for name in folder.files if name.endswith(f"/{MANIFEST}")]


def members(workspace: Folder) -> list[Folder]:
    """The workspace's packages, each after those that it depends on."""
    found = [each for each in map(workspace.at, _nested_packages(workspace)) if _is_member(workspace, each)]
    by_name = {str(each.json(MANIFEST).get("name", each.path)): each for each in found}
    needs = {each: [by_name[name] for name in _dependencies(each) if name in by_name] for each in found}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        return found


def own_files(folder: Folder) -> list[str]:
    """The folder's files, less those of the packages inside it."""
    nested = tuple(f"{path}/" for path in _nested_packages(folder) if not re.fullmatch(r"tests?", path))
    return [name for name in folder.files if not name.startswith(nested)]


def _pin(workspace: Folder) -> tuple[str, str]:
    """The name and version in `packageManager`, or empty strings."""
    text = string(workspace.json(MANIFEST), "packageManager")
    found = re.match(r"(npm|pnpm|yarn|bun)@(\d[\w.-]*)", text)
    return (found[1], found[2]) if found else ("", "")


def manager(folder: Folder) -> str:
    workspace = workspace_of(folder)
    by_lock = _LOCK_FILES.get(workspace.first(*_LOCK_FILES) or "")
    return _pin(workspace)[0] or by_lock or ("pnpm" if workspace.has("pnpm-workspace.yaml") else "npm")


def _is_modern_yarn(workspace: Folder) -> bool:
    name, version = _pin(workspace)
    return (name == "yarn" and not version.startswith("1.")) or "\n__metadata:" in workspace.text("yarn.lock")


def program(folder: Folder, name: str) -> str:
    """The words that start a package manager. npx fetches one that is pinned, or that the machine lacks."""
    workspace = workspace_of(folder)
    version = _pin(workspace)[1] if _pin(workspace)[0] == name else ""
    host = folder.tree.host
    if name == "npm" or (name == "bun" and not host.has_program("npx")):
        return name
    if name == "yarn" and _is_modern_yarn(workspace) and "yarnPath" not in workspace.text(".yarnrc.yml"):
        return f"npx --yes --package @yarnpkg/cli-dist@{version or '4'} yarn"
    if name == "yarn":
        version = ""  # Yarn 1 no longer changes, and hands over to the release that `yarnPath` names
    if name == "pnpm" and (lock := re.match(r"lockfileVersion: '?(\d+)", workspace.text("pnpm-lock.yaml"))):
        version = version or _PNPM_BY_LOCK_FORMAT.get(lock[1], "")
    if not version and host.has_program(name):
        return name
    return f"npx --yes {name}@{version or ('10' if name == 'pnpm' else '1')}"


def run_script(folder: Folder, script: str) -> str:
    """As a person would type it. `adapt` later puts the pinned package manager in."""
    name = manager(folder)
    return f"{name} test" if script == "test" and name != "bun" else f"{name} run {shlex.quote(script)}"


def setup(workspace: Folder) -> Iterator[SetupCommand]:
    name = manager(workspace)
    start = program(workspace, name)
    if members(workspace) or _dependencies(workspace):
        yield SetupCommand(workspace.path, _install(workspace, name, start))
    for package in (*members(workspace), workspace):
        yield from _lifecycle_builds(package, start)


def builds_during_install(folder: Folder, install: Words) -> Iterator[SetupCommand]:
    """They run with the package manager that installed, whichever the lock file names."""
    if install[0] in _LOCK_FILES.values() and workspace_of(folder) == folder:
        for package in (*members(folder), folder):
            yield from _lifecycle_builds(package, program(folder, install[0]))


def _lifecycle_builds(package: Folder, start: str) -> Iterator[SetupCommand]:
    """Installing runs these scripts too, but what they build must come from each commit's own sources."""
    for script in _LIFECYCLE:
        statements = [each.text for each in shell.parse(scripts(package).get(script, ""))]
        builds = [text for text in statements if not re.search(f"{_INSTALLS_HOOKS}|patch-package", text)]
        if builds:
            in_part = f"npx --no --call {shlex.quote(' && '.join(builds))}"
            command = f"{start} run {script}" if builds == statements else in_part
            yield SetupCommand(package.path, command, only_dependencies=False)


def _install(workspace: Folder, name: str, start: str) -> str:
    is_locked = any(workspace.has(lock) and owner == name for lock, owner in _LOCK_FILES.items())
    if name == "npm":
        install = f"npm {'ci' if is_locked else 'install --no-package-lock'} --no-audit --no-fund"
        # A script that installs git hooks would change the settings of the user's repository.
        if re.search(_INSTALLS_HOOKS, scripts(workspace).get("prepare", "")):
            return f"{install} --ignore-scripts && npm rebuild"
        return install
    if name == "yarn" and _is_modern_yarn(workspace):
        return f"{start} install {'--immutable' if is_locked else '--no-immutable'}"
    without_lock = "--no-save" if name == "bun" else "--no-lockfile"
    return f"{start} install {'--frozen-lockfile' if is_locked else without_lock}"
