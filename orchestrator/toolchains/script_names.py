"""What the name of a script, a Make target or a program says about its purpose.

A name only makes a script a candidate. Whether it is adopted depends on the commands that it runs.
"""

import posixpath
import re
from collections.abc import Collection

from orchestrator.toolchains.model import CheckKind

# The first that matches applies, so `test:types` checks types.
_KIND_WORDS: dict[CheckKind, str] = {
    "types": r"types?|typecheck(ing)?|typing|typings|tsc|tsd|mypy|pyright|phpstan|psalm",
    "format": r"format(ting)?|fmt|prettier|black",
    "lint": r"lint(ers?|ing)?|eslint|stylelint|flake8|pylint|ruff|rubocop|clippy|vet|style|cs|phpcs|pep8",
    "test": r"(run|unit)?tests?|specs?|unit|pytest|phpunit|jest|vitest|mocha",
    "build": r"build|compile|pretest",
}
_GENERAL = r"checks?|ci|verify|validate|qa"
_PUBLISHING = r"(pre|post)?(deploy|publish|release|upload|push)(only)?"
_NOT_A_CHECK = (
    r"fix|write|update|watch|dev|serve|server|start|debug|clean|bump|install|staged|changed|open|ui|docker"
    r"|bench(marks?)?|perf|migrate|seed|gen|generate|codegen|sync"
)
_NEEDS_MORE = r"e2e|browsers?|integration|smoke|live|docs?|examples?|fuzz|slow|online|network"


def _words(name: str) -> list[str]:
    stem = re.sub(r"\.\w{1,4}$", "", posixpath.basename(name)) if "/" in name or "." in name else name
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem).lower())


def _has(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def _named_kind(name: str) -> CheckKind | None:
    return next((kind for kind, pattern in _KIND_WORDS.items() if _has(name, pattern)), None)


def publishes(name: str) -> bool:
    return _has(name, _PUBLISHING)


def is_build(name: str) -> bool:
    return _has(name, "build|compile") and _named_kind(name) == "build"


def kind_inside(name: str, outer: CheckKind | None) -> CheckKind | None:
    """What the project's own programs check when they run under this name. None if they are not to be trusted.

    `outer` is the kind of the script that led here.
    """
    kind = _named_kind(name)
    if publishes(name) or _has(name, _NOT_A_CHECK):
        return None
    if kind == "format" and not _has(name, f"{_GENERAL}|lint|test"):
        return None  # a script that is only called `format` most likely rewrites files
    return kind or outer or ("lint" if _has(name, _GENERAL) else None)


def is_nominated(name: str, siblings: Collection[str]) -> bool:
    """Whether a script that CI does not run is worth a look. `siblings` are its task runner's other scripts."""
    words, kind = _words(name), _named_kind(name)
    if not words or publishes(name) or _has(name, f"{_NOT_A_CHECK}|{_NEEDS_MORE}"):
        return False
    if kind == "build":
        return name in ("build", "compile")
    if kind == "test":
        # Beside a plain `test`, a variant such as `test:postgres` tends to need something that we lack.
        return _named_kind(words[0]) == "test" and (name == "test" or "test" not in siblings)
    if kind:
        return bool(_named_kind(words[0]) or re.fullmatch(_GENERAL, words[0]))
    return name == "all" or bool(re.fullmatch(_GENERAL, name))


def is_test_variant(name: str) -> bool:
    """Whether this looks like a further test suite, which the user should hear about if it is left out."""
    return _named_kind(name) == "test" and _has(name, _NEEDS_MORE)
