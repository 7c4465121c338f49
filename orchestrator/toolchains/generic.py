"""What belongs to no one language: the shell, its utilities, and task runners such as Make."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from orchestrator.toolchains import shell, task_runners
from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import DeclaredScript, Launcher, Script, TaskRunner, Tool, Toolchain, Words

_ALL, _LAST = slice(None), slice(-1, None)
_SCRIPT_FOLDERS = ("", "script", "scripts", "bin", "ci")

_TOOLS = (
    Tool(
        "echo",
        "nothing",
        r"echo|printf|true|false|:|exit|return|set|unset|shift|pwd|sleep|export|local|shopt",
    ),
    Tool("hook manager", "setup", r"pre-commit|prek|lint-staged|lefthook|husky|simple-git-hooks|git config"),
    Tool("package manager", "setup", r"(sudo )?(apt|apt-get|apk|brew|dnf|yum)|git (submodule|fetch)"),
    Tool("activate", "setup", r"(source|\.) \S*(/activate|/husky\.sh)"),
    Tool("coverage upload", "publish", r"codecov|coveralls|goveralls|git (push|tag)|docker push|gh release"),
    Tool("container", "unsuitable", r"docker|docker-compose|podman"),
    Tool("rm", "helper", r"rm|mv|touch|tee|rmdir", changes_operands=_ALL),
    Tool("cp", "helper", r"cp|ln", changes_operands=_LAST),
    Tool("sed", "helper", r"sed|perl -[a-z]*[pn]\w*", not_with=r"-[a-zA-Z]*i.*"),
    Tool("find", "helper", r"find(?!.* -(exec|execdir|ok) (?!rm ))"),
    Tool("file test", "helper", r"(test|\[\[?)( !)? -[defxL]"),
    Tool("comparison", "own", r"grep|egrep|rg|git grep|test|\[\[?|diff|cmp"),
    Tool(
        "utility",
        "helper",
        r"mkdir|mktemp|chmod|cat|ls|head|tail|sort|uniq|wc|cut|tr|awk|jq|msgfmt|date|uname|nproc|which|command -v|type"
        r"|dirname|basename|realpath|readlink|git (diff|status|ls-files|rev-parse|describe|log)",
    ),
    Tool("shellcheck", "lint"),
    Tool("shell syntax", "lint", r"(ba)?sh -n"),
    Tool("shfmt", "format", only_with=r"-d|--diff"),
    Tool("actionlint", "lint"),
    Tool("typos", "lint", not_with=r"-w|--write-changes"),
    Tool("bats", "test"),
    Tool("prove", "test"),
)


def _launcher(words: Words) -> Launcher | None:
    if words[0] not in ("env", "time", "exec", "nice", "xargs", "timeout", "valgrind", "xvfb-run"):
        return None
    start = shell.first_operand(words, 1, "-u -n -P -I -L -s -k")
    if words[0] == "timeout":
        start += 1  # its first operand is the time limit
    while start < len(words) and shell.is_assignment(words[start]):
        start += 1
    return Launcher(start)


def _is_shell_script(folder: Folder, name: str) -> bool:
    first_line = folder.text(name).partition("\n")[0]
    return folder.has(name) and (name.endswith(".sh") or bool(re.match(r"#!.*\b(ba|da|z)?sh\b", first_line)))


def _called_shell_scripts(folder: Folder, words: Words) -> Sequence[Script] | None:
    name = words[0] if "/" in words[0] else ""
    if words[0] in ("sh", "bash", "source", ".") and "-n" not in words[1:2]:
        operand = shell.first_operand(words, 1, "-o")
        name = shell.word_at(words, operand)
        if any(re.fullmatch(r"-\w*c", word) for word in words[1:operand]):
            return [Script("", folder, name, "")]
    if not _is_shell_script(folder, name):
        return None
    # A script's own arguments are not followed, and most scripts are run with none.
    text = re.sub(r'"\$[@*]"|"?\$\{@[^}]*\}"?|\$[@*]', "", folder.text(name))
    return [Script(posixpath.basename(name), folder, text, folder.join(name))]


def _declared_shell_scripts(folder: Folder) -> Iterator[DeclaredScript]:
    for place in _SCRIPT_FOLDERS:
        for name in folder.at(place).names:
            path = posixpath.join(place, name)
            stem = re.fullmatch(r"(?:run[-_]?)?(tests?|lint|check)(?:\.sh)?", name)
            # A linter that takes arguments expects files, and checks nothing without them.
            needs_files = stem and stem[1] == "lint" and re.search(r"\$\{?[@*1]", folder.text(path))
            if stem and not needs_files and _is_shell_script(folder, path):
                yield DeclaredScript(stem[1], f"bash {path}", path)


TOOLCHAIN = Toolchain(
    name="generic",
    # Languages with no module of their own. Knowing their files lets us say that their tests are not run.
    suffixes=(
        ".sh",
        ".bats",
        ".exs",
        ".swift",
        ".dart",
        ".scala",
        ".hs",
        ".lua",
        ".zig",
        ".clj",
        ".ml",
        ".jl",
    ),
    manifests=r"mix\.exs|pubspec\.yaml|Package\.swift|deno\.jsonc?|build\.(sbt|zig)|[^/]+\.cabal",
    tools=_TOOLS,
    task_runners=(
        task_runners.MAKE,
        task_runners.JUST,
        task_runners.TASK,
        TaskRunner(_declared_shell_scripts, _called_shell_scripts),
    ),
    launcher=_launcher,
    ci_variables=("TZ",),
    scratch=(".DS_Store",),
    home=HomeFiles(
        caches=(
            PackageCache(
                ".cache/pre-commit",
                variable="PRE_COMMIT_HOME",
                used_in_place=True,
                packages=("repo*",),
                rewritten=("db.db", ".lock"),
            ),
        ),
        settings=(
            ".config/git/ignore",
            ".config/git/attributes",
            ".tool-versions",
            ".asdfrc",
            ".config/mise/config.toml",
        ),
        logins=(".netrc", ".git-credentials", ".config/git/credentials"),
        sought_upwards=".editorconfig .gitignore .ignore .clang-format",
        installed=(".asdf", ".local/share/mise", ".fonts", ".local/share/fonts"),
        moved_by={".asdf": "ASDF_DATA_DIR", ".local/share/mise": "MISE_DATA_DIR", ".netrc": "NETRC"},
        path_variables=r"(?i:.*(cert|ca_bundle|cainfo|cafile|ssl_roots).*)|(DY)?LD_LIBRARY_PATH|LIBRARY_PATH|CPATH"
        r"|C(PLUS)?_INCLUDE_PATH|PKG_CONFIG_PATH|CMAKE_PREFIX_PATH|CC|CXX|ASDF_DIR|PERL5LIB|LOCPATH",
        token_variables="(?i:(https?|all)_proxy)",
        variables={"MISE_TRUSTED_CONFIG_PATHS": "{folder}"},
    ),
)
