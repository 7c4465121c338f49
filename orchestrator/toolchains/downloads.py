"""Decide what the download may run. It is the one step of set-up that gets the user's tokens and package caches."""

import posixpath
import re
from collections.abc import Callable, Mapping

from orchestrator.toolchains import registry, shell
from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.model import DownloadRules
from orchestrator.toolchains.python.installing import package_name

_RULES = [each.download for each in registry.TOOLCHAINS]
WITHOUT_CODE = {name: value for each in _RULES for name, value in each.without_code.items()}
OFFLINE = {name: value for each in _RULES for name, value in each.offline.items()}
WITH_LINKED_CACHES = {name: value for each in _RULES for name, value in each.with_linked_caches.items()}
UNINSTALLERS = {
    pattern: each.download.uninstall
    for each in registry.TOOLCHAINS
    if each.download.uninstall
    for pattern in each.installed_packages.values()
}
"""By the glob for the packages in a dependency folder."""
_PLAIN_INSTALL = re.compile("|".join(each.plain_installs for each in _RULES if each.plain_installs))
_CHANGES_FOLDER = re.compile(r"cd (\./)?\w[\w/-]*|cd \.\.")


def rules_for(path: str) -> DownloadRules | None:
    """The rules of the toolchain whose dependencies this file lists. None for any other file."""
    return next((each for each in _RULES if each.lists and re.search(f"(^|/)({each.lists})$", path)), None)


def safe_lists(changed: Mapping[str, str], users_text: Callable[[str], str]) -> dict[str, str] | None:
    """What to write over an agent's `changed` lists, by path, so that installing from them runs none of its code.

    None if one of them adds a dependency that cannot be downloaded without being built.
    """
    replaced = {}
    for path, new in changed.items():
        rules, old = rules_for(path), users_text(path)
        assert rules
        name = posixpath.basename(path)
        if with_old_code := rules.with_old_code.get(name):
            new = replaced[path] = with_old_code(old, new)
            old = with_old_code(old, old)
        if set(rules.built_when_downloaded(name, new)) - set(rules.built_when_downloaded(name, old)):
            return None
        for settings, line in rules.lines_without_code.items():
            replaced[settings] = f"{users_text(settings)}\n{line}\n"
    return replaced


def removed_names(before: Folder, after: Folder) -> set[str]:
    """The words that a manifest has lost and no other has gained. A dependency that was removed is among them."""
    lost: set[str] = set()
    gained: set[str] = set()
    for path in filter(registry.affects_install, {*before.files, *after.files}):
        old, new = _words(before.text(path)), _words(after.text(path))
        lost |= old - new
        gained |= new - old
    return lost - gained


def installed_name(folder: str) -> str:
    """The package that is installed in a folder of this name, in which a version follows a hyphen."""
    return package_name(folder.partition("-")[0])


def _words(text: str) -> set[str]:
    without_comments = re.sub(r"(?m)(^|\s)#.*", "", text)
    return set(map(package_name, re.findall(r"\w[\w.-]*", without_comments)))


def plain_installs(command: str) -> str:
    """The pieces of a model's command that are a package manager's ordinary install. Empty if there are none."""
    texts = [statement.text for statement in shell.parse(command)]
    kept = [text for text in texts if _PLAIN_INSTALL.fullmatch(text) or _CHANGES_FOLDER.fullmatch(text)]
    return " && ".join(kept) if any(map(_PLAIN_INSTALL.fullmatch, kept)) else ""
