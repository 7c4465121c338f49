"""How Python packages are downloaded without building any, and without running what an agent wrote."""

import json
import re
import tomllib
from typing import Any

from orchestrator.toolchains.files import parse_mapping, take_values
from orchestrator.toolchains.model import DownloadRules

_DEPENDENCY_KEYS = """
    project.requires-python project.dependencies project.optional-dependencies dependency-groups
    tool.uv.sources tool.uv.workspace tool.uv.conflicts tool.uv.dev-dependencies tool.uv.constraint-dependencies
    tool.uv.override-dependencies tool.poetry.dependencies tool.poetry.dev-dependencies tool.poetry.group
    tool.poetry.extras tool.pdm.dev-dependencies
"""
_NAMING_KEYS = "project.name project.version tool.poetry.name tool.poetry.version"
_BY_ADDRESS = re.compile(
    r"""(?m)\b(?:git|hg|svn|bzr)\+[^\s"]+|@ ?\w+://[^\s"]+|^ *(?:-e +)?\w+://\S+|^ *--no-binary.*"""
    r"""|\bgit["']?\s*[=:]\s*["']+[^"'\n]+|\b(?:url|file)["']?\s*[=:]\s*["']+\w+://[^"'\n]+\.(?:gz|zip|bz2)\b"""
)

_PATH = r"(\./)?\.?\w[\w/.-]*"
_REQUIREMENT = r"""["']?(\.|\w[\w.-]*)(\[[\w,-]+\])?([=~]=[\w.]+)?["']?"""
_PIP = r"(uv |(\.?v?env/bin/)?(python[\d.]* -m )?)pip3? install"
_OPTION = (
    r"-q|-U|-e|--(quiet|upgrade|editable|frozen|locked|dev|all-extras|all-groups|no-root|no-interaction)"
)
_OPTION_WITH_VALUE = rf"(-[rcpE]|--(requirement|python|extras?|group|with))[ =]{_PATH}"


def _with_old_code(old: str, new: str) -> str:
    """The old pyproject.toml with the new one's dependencies. Its other tables can name code to run."""
    merged = parse_mapping(old, tomllib.loads)
    keys = _DEPENDENCY_KEYS if merged else f"{_DEPENDENCY_KEYS} {_NAMING_KEYS}"
    take_values(merged, parse_mapping(new, tomllib.loads), keys.split())
    return "".join(f"{_as_toml(key)} = {_as_toml(value)}\n" for key, value in merged.items())


def _named_by_address(name: str, text: str) -> list[str]:
    """pip and Poetry build a repository or an archive that is named so, whatever their settings say. uv does not."""
    return [] if name == "uv.lock" else _BY_ADDRESS.findall(text)


def _as_toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_toml(key)} = {_as_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


RULES = DownloadRules(
    lists=r"pyproject\.toml|setup\.cfg|Pipfile|(uv|poetry|pdm|Pipfile)\.lock|\.python-version"
    r"|[\w-]*(requirements/?|constraints)[\w.-]*\.txt",
    with_old_code={"pyproject.toml": _with_old_code},
    built_when_downloaded=_named_by_address,
    without_code={
        "UV_NO_BUILD": "1",
        "PIP_ONLY_BINARY": ":all:",
        "POETRY_INSTALLER_ONLY_BINARY": ":all:",
        "PDM_ONLY_BINARY": ":all:",
        "PDM_SKIP_HOOKS": ":all",
    },
    offline={"UV_OFFLINE": "1"},
    uninstall=("uv", "pip", "uninstall", "-q", "-p"),
    plain_installs=r"(python[\d.]* -m|uv) venv( -q| --allow-existing| --relocatable| --seed)*( \.?v?env)?"
    r"|(source|\.) \.?v?env/bin/activate"
    rf"|{_PIP}( ({_OPTION}|{_OPTION_WITH_VALUE}|{_REQUIREMENT}))+"
    rf"|(uv sync|(poetry|pdm|pipenv) (install|sync))( ({_OPTION}|{_OPTION_WITH_VALUE}))*",
)
