"""Read the checks that a project declares as git hooks: pre-commit, husky, lint-staged and lefthook.

A hook looks at staged files, and a check has none, so each command is given all the files of its kind.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from orchestrator.toolchains import registry, script_names
from orchestrator.toolchains.files import Folder, flag, items, string, strings, table
from orchestrator.toolchains.model import CandidateCheck, NotAdopted, filled_template
from orchestrator.toolchains.selection import Proposal

_PRE_COMMIT = ".pre-commit-config.yaml"

_LINT_STAGED = (".lintstagedrc", ".lintstagedrc.json", ".lintstagedrc.yaml", ".lintstagedrc.yml")
_VERSION = r"v?(\d+\.[\w.]+)"
_STAGES = ("pre-commit", "pre-push")
_READ_ONLY_HOOKS = (
    r"check-(ast|json|toml|xml|yaml|merge-conflict|case-conflict|docstring-first|builtin-literals)"
    r"|debug-statements|detect-private-key|python-(check|no|use)-[\w-]+|rst-[\w-]+|validate-pyproject"
)
_FIXING_ARGUMENT = r"--(fix|fix-only|unsafe-fixes|show-fixes|exit-non-zero-on-fix|write(-changes)?)|-w"
_TYPE_GLOBS = {
    "python": "*.py",
    "javascript": "*.js",
    "ts": "*.ts",
    "go": "*.go",
    "rust": "*.rs",
    "ruby": "*.rb",
}


def proposals(top: Folder, folders: Sequence[Folder]) -> Iterator[Proposal | CandidateCheck | NotAdopted]:
    yield from _pre_commit(top)
    yield from _lefthook(top)
    for path in (f".husky/{stage}" for stage in _STAGES):
        if top.has(path):
            yield Proposal("hook", top, top.text(path), path, kind="lint")
    for folder in folders:
        yield from _lint_staged(folder)


def pinned_versions(top: Folder) -> dict[str, str]:
    """The version of each public pre-commit hook, by the first word of its id."""
    return {str(hook["id"]).partition("-")[0]: version for version, hook in _pre_commit_hooks(top) if version}


def _pre_commit_hooks(top: Folder) -> Iterator[tuple[str, dict[str, Any]]]:
    for repo in items(top.yaml(_PRE_COMMIT), "repos"):
        # `pre-commit autoupdate --freeze` pins a commit, and keeps its version in a comment.
        pinned = string(repo, "rev")
        frozen = re.search(rf"{re.escape(pinned)}\W+# *(?:frozen: *)?(\S+)", top.text(_PRE_COMMIT))
        revision = re.fullmatch(_VERSION, pinned) or re.fullmatch(
            _VERSION, frozen[1] if pinned and frozen else ""
        )
        for hook in map(table, items(repo, "hooks")):
            if isinstance(hook.get("id"), str):
                yield revision[1] if revision else "", hook


def _pre_commit(top: Folder) -> Iterator[Proposal | CandidateCheck | NotAdopted]:
    """Linters run directly, at their pinned version and in a form that only checks. pre-commit runs the rest."""
    settings = top.yaml(_PRE_COMMIT)
    known = {
        name: each for toolchain in registry.TOOLCHAINS for name, each in toolchain.hook_commands.items()
    }
    left_to_pre_commit, skipped, refused = [], [], []
    for version, hook in _pre_commit_hooks(top):
        name, language = hook["id"], hook.get("language")
        stages = strings(hook, "stages") or _STAGES
        if not any(stage.endswith(("commit", "push")) for stage in stages):
            continue
        if language in ("pygrep", "fail") or re.fullmatch(_READ_ONLY_HOOKS, name):
            left_to_pre_commit.append(name)
            continue
        skipped.append(name)
        arguments = [each for each in strings(hook, "args") if not re.fullmatch(_FIXING_ARGUMENT, each)]
        if language in ("system", "script", "unsupported", "unsupported_script"):
            command = f"{''.join(strings(hook, 'entry'))} {shlex.join(strings(hook, 'args'))}"
            types = strings(hook, "types") + strings(hook, "types_or")
            globs = [_TYPE_GLOBS[each] for each in types if each in _TYPE_GLOBS]
        elif name in known and "entry" not in hook:
            template, glob = known[name]
            packages = (f"--with {shlex.quote(each)} " for each in strings(hook, "additional_dependencies"))
            values = {"version": version, "packages": "".join(packages), "args": shlex.join(arguments)}
            command, globs = filled_template(template, values), [glob] if glob else []
            hook = hook if glob else {"pass_filenames": "false"}
        else:
            refused.append(name)
            continue
        listing = _file_list(globs, (settings, hook)) if flag(hook, "pass_filenames", default=True) else ""
        yield Proposal(
            "hook", top, command, _PRE_COMMIT, script_names.kind_inside(name, "lint"), file_list=listing
        )
    if refused:
        yield NotAdopted(f"pre-commit hooks {', '.join(refused)}", _PRE_COMMIT, "they may rewrite files")
    if left_to_pre_commit:
        skip = f"SKIP={shlex.quote(','.join(dict.fromkeys(skipped)))} " if skipped else ""
        program = "pre-commit" if top.tree.host.has_program("pre-commit") else "uv tool run pre-commit"
        yield CandidateCheck("lint", "", f"{skip}{program} run --all-files", _PRE_COMMIT)


def _file_list(globs: Sequence[str], filters: Sequence[Mapping[str, Any]] = ()) -> str:
    """A command that lists the tracked files which match a glob and pass each `files` and `exclude` pattern."""
    parts = [shlex.join(["git", "ls-files", "-z", "--", *globs]).removesuffix(" --")]
    for settings in filters:
        for key, option in (("files", "-zE"), ("exclude", "-zvE")):
            for pattern in filter(None, strings(settings, key)):
                if "(?x)" in pattern:
                    pattern = re.sub(r"\(\?x\)|#.*|\s", "", pattern)
                parts.append(shlex.join(["grep", option, "-e", pattern.replace("(?:", "(")]))
    return " | ".join(parts)


def _expanded(glob: str) -> list[str]:
    """git has no `{a,b}` or `(a|b)`, and its `*` crosses folders."""
    choice = re.search(r"\{([^{}]*)\}|[@+]?\(([^()]*)\)", glob)
    if not choice:
        return [glob.replace("**/", "")]
    options = re.split(r"[,|]", choice[1] or choice[2] or "")
    return [(glob[: choice.start()] + each + glob[choice.end() :]).replace("**/", "") for each in options]


def _lint_staged(folder: Folder) -> Iterator[Proposal]:
    origin = folder.first(*_LINT_STAGED) or ""
    is_json = folder.text(origin).lstrip().startswith("{")
    settings = folder.json(origin) if is_json else folder.yaml(origin)
    for glob, commands in (settings or table(folder.json("package.json"), "lint-staged")).items():
        for command in strings(commands):
            path = folder.join(origin or "package.json")
            yield Proposal("hook", folder, command, path, kind="lint", file_list=_file_list(_expanded(glob)))


def _lefthook(top: Folder) -> Iterator[Proposal]:
    origin = top.first("lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml")
    for stage in _STAGES if origin else ():
        hook = table(top.yaml(origin or ""), stage)
        for job in map(table, (*table(hook, "commands").values(), *items(hook, "jobs"))):
            command, with_files = re.subn(r"""["']?\{\w*files\}["']?""", "", string(job, "run"))
            globs = [each for glob in strings(job, "glob") for each in _expanded(glob)]
            folder = top.at(string(job, "root"))
            listing = _file_list(globs) if with_files else ""
            yield Proposal("hook", folder, command, origin or "", kind="lint", file_list=listing)
