"""Run a set-up command so that the package managers' tokens reach no code that an agent wrote.

Installing runs the project's own code, such as a `postinstall` script or `setup.py`. So only the user's own commit
is installed with tokens. For any other, the packages are first downloaded into the caches with the user's
code and the commit's lists of dependencies. The commit itself is then installed without tokens.
"""

import json
from collections.abc import Callable, Mapping

from orchestrator.core.work import Commit
from orchestrator.pipeline.checks.planner import CheckPlanner
from orchestrator.system.git.repository import Entry, Repository
from orchestrator.system.git.worktree import Worktree
from orchestrator.system.processes import ProcessResult
from orchestrator.toolchains import registry
from orchestrator.toolchains.files import table

# A package that an agent has added may have install scripts too.
_WITHOUT_SCRIPTS = {"npm_config_ignore_scripts": "true", "YARN_ENABLE_SCRIPTS": "0", "PDM_SKIP_HOOKS": ":all"}
_FROM_CACHES = {"npm_config_offline": "true", "UV_OFFLINE": "1"}
_WITH_SCRIPTS = ("package.json", "composer.json")
_RUN_CODE = ("scripts", "trustedDependencies")
_NOTE = (
    "\n[sandbox] Set-up gets no package tokens here, because agents have changed the code that it runs. If it must "
    "have one, the user can add its file to `sandbox.read`, or its variable to `sandbox.env`, in "
    ".skillful/config.yaml.\n"
)


def install(
    worktree: Worktree,
    planner: CheckPlanner,
    only_dependencies: bool,
    run: Callable[[bool, Mapping[str, str]], ProcessResult],
) -> ProcessResult:
    """`run` runs the command in the worktree, with tokens or without, and with further variables."""
    repository, commit = worktree.repository, worktree.head()
    assert commit
    users = repository.resolve("HEAD") or repository.checkpoint(repository.empty_tree(), None)
    changed = _changed(repository, users.tree, commit.tree)
    if all(path.endswith(".md") for path in changed):  # our spec and plan
        return run(True, {})

    def without_tokens() -> ProcessResult:
        done = run(False, {})
        from_caches = run(False, _FROM_CACHES) if done.code and not done.timed_out else done
        return done if from_caches.code else from_caches

    # A build from the sources runs for every commit, and seldom needs a package that the caches lack.
    if not only_dependencies and ((done := without_tokens()).code == 0 or done.timed_out):
        return done
    tree = repository.with_files(users.tree, _dependency_lists(repository, users, commit, changed))
    made_before = worktree.not_tracked()
    for_download = repository.checkpoint(tree, users)
    worktree.restore(for_download, made_before)
    try:
        downloaded = run(True, _WITHOUT_SCRIPTS)
    finally:
        # Node's packages are installed again from the cache, so that their scripts run.
        packages = [path for path in worktree.dependency_folders() if "node_modules" not in path]
        worktree.restore(commit, [*made_before, *packages])
        worktree.exclude([*worktree.notes.copied, *worktree.notes.provided])  # `restore` hid what it kept
    # pip cannot work from its cache. If it had the commit's very manifests, what it has installed is right.
    differs = planner.manifests_hash(for_download) != planner.manifests_hash(commit)
    skipped_scripts = any(path.endswith("package.json") for path in repository.files(tree))
    done = without_tokens()
    if done.code and only_dependencies and not (downloaded.code or differs or skipped_scripts):
        return downloaded
    return ProcessResult(done.code, done.output + _NOTE, done.timed_out) if done.code else done


def _changed(repository: Repository, old: str, new: str) -> set[str]:
    return {path for path, _ in repository.files(old).items() ^ repository.files(new).items()}


def _dependency_lists(
    repository: Repository, users: Commit, commit: Commit, changed: set[str]
) -> dict[str, Entry | None]:
    """The commit's changes to the files that only list packages. Scripts in them stay the user's."""
    before, after = repository.files(users.tree), repository.files(commit.tree)
    lists = {path: after.get(path) for path in changed if registry.only_lists_dependencies(path)}
    for path in lists:
        if path.endswith(_WITH_SCRIPTS) and path in after:
            own = {key: value for key, value in _manifest(repository, before.get(path)) if key in _RUN_CODE}
            new = {key: value for key, value in _manifest(repository, after[path]) if key not in _RUN_CODE}
            lists[path] = repository.write_blob(json.dumps(own | new))
    if any(path.endswith(("package.json", "yarn.lock")) for path in lists):
        # Yarn 1 has no variable for this that later versions would not reject.
        settings = repository.read(users.tree, ".yarnrc") if ".yarnrc" in before else ""
        lists[".yarnrc"] = repository.write_blob(f"{settings}ignore-scripts true\n")
    return lists


def _manifest(repository: Repository, entry: Entry | None) -> list[tuple[str, object]]:
    try:
        return list(table(json.loads(repository.read_bytes(entry[1]))).items()) if entry else []
    except (ValueError, RecursionError):
        return []
