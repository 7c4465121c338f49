"""The list of toolchains, and the questions that the rest of the program asks about all of them at once."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache, lru_cache

from orchestrator.toolchains import cmake, dotnet, generic, go, gradle, maven, node, php, python, ruby, rust
from orchestrator.toolchains.files import Folder
from orchestrator.toolchains.home_files import HomeFiles
from orchestrator.toolchains.model import Toolchain

TOOLCHAINS: tuple[Toolchain, ...] = (
    python.TOOLCHAIN,
    node.TOOLCHAIN,
    go.TOOLCHAIN,
    rust.TOOLCHAIN,
    maven.TOOLCHAIN,
    gradle.TOOLCHAIN,
    dotnet.TOOLCHAIN,
    cmake.TOOLCHAIN,
    ruby.TOOLCHAIN,
    php.TOOLCHAIN,
    generic.TOOLCHAIN,
)


def _joined(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for group in groups for each in group))


# The fields of `Toolchain` say what each of these means.
DEPENDENCY_FOLDERS = _joined(each.dependency_folders for each in TOOLCHAINS)
REINSTALLED_FOLDERS = _joined(each.reinstalled_folders for each in TOOLCHAINS)
INSTALLED_PACKAGES = {name: glob for each in TOOLCHAINS for name, glob in each.installed_packages.items()}
PROGRAM_FOLDERS = _joined(each.program_folders for each in TOOLCHAINS)
FOLDER_VARIABLES = {name: path for each in TOOLCHAINS for name, path in each.folder_variables.items()}
BUILD_OUTPUT = _joined(each.build_output for each in TOOLCHAINS)
SCRATCH = _joined(each.scratch for each in TOOLCHAINS)
SHARED_OUTPUT_VARIABLES = _joined(each.shared_output_variables for each in TOOLCHAINS)
FIXED_VARIABLES = {name: value for each in TOOLCHAINS for name, value in each.fixed_variables.items()}
HOME_FILES = tuple(each.home for each in TOOLCHAINS)
SLOW_TO_LINK = tuple(cache.path for each in HOME_FILES for cache in each.caches if cache.is_slow_to_link)
SOUGHT_UPWARDS = _joined(each.sought_upwards.split() for each in HOME_FILES)
SOURCE_SUFFIXES = _joined(each.suffixes for each in TOOLCHAINS)

FOLDER_SCOPED_SUFFIXES = _joined(each.folder_scoped for each in TOOLCHAINS)
WITH_OLD_SETTINGS = {name: restore for each in TOOLCHAINS for name, restore in each.with_old_settings.items()}
WITH_INLINE_TESTS_OF = {
    suffix: each.with_inline_tests_of
    for each in TOOLCHAINS
    for suffix in each.suffixes
    if each.with_inline_tests_of
}

_TEST_NAME = r"(test_.*|tests?|.*[._-](test|spec)s?|.*[a-z]Tests?)\.\w+"
_TEST_FOLDER = r"(^|/)(tests?|__tests__|spec)/"
_TEST_DATA_FOLDER = r"(^|/)(e2e|testdata|(__)?fixtures(__)?|__snapshots__|__mocks__)/|[a-z.]Tests?/"
_TEST_SUPPORT = ("__init__.py", "conftest.py")


@cache
def _file_pattern(*patterns: str) -> re.Pattern[str]:
    return re.compile(f"(?:^|/)(?:{'|'.join(filter(None, patterns))})$")


# The questions that are asked of every path of every tree are cached: the paths hardly change between trees.
@cache
def is_manifest(path: str) -> bool:
    """Whether this file declares a project and its dependencies."""
    return bool(_file_pattern(*(each.manifests for each in TOOLCHAINS)).search(path))


@cache
def affects_install(path: str) -> bool:
    """Whether a change to this file calls for dependencies to be installed again: a manifest or a lock file."""
    inputs = _file_pattern(*(each.install_inputs for each in TOOLCHAINS))
    return is_manifest(path) or bool(inputs.search(path))


def recorded_by_install(paths: Iterable[str]) -> list[str]:
    return list(filter(_file_pattern(*(each.recorded_by_install for each in TOOLCHAINS)).fullmatch, paths))


def users_imports(top: Folder, checkout: str, command: str) -> Iterator[tuple[str, list[str]]]:
    """By variable: the folders, relative to the user's checkout, from which `command` would import there."""
    for each in TOOLCHAINS:
        for variable, find in each.import_variables.items():
            if any(path.endswith(each.suffixes) for path in top.files):
                found = dict.fromkeys(find(top.tree.host, checkout, command))
                if inside := [path for path in found if f"{path}/".startswith(f"{checkout}/")]:
                    yield variable, [posixpath.relpath(path, checkout) for path in inside]


def is_check_settings(path: str) -> bool:
    """Whether all of this file says how checks run."""
    names = _file_pattern(*(each.check_settings for each in TOOLCHAINS))
    return bool(names.fullmatch(posixpath.basename(path)))


def local_packages(top: Folder, manifest: str) -> Iterator[Folder]:
    """Folders of the project that a manifest names as dependencies. Installing may copy their sources."""
    home = top.at(posixpath.dirname(manifest))
    for ending, start in (pair for each in TOOLCHAINS for pair in each.local_dependencies.items()):
        if manifest.endswith(ending):
            named = map(home.at, re.findall(rf"(?m)(?:{start})([\w./-]+)", top.text(manifest)))
            yield from (package for package in named if package != home and package.files)


def dependency_folders_beside(paths: Iterable[str]) -> list[str]:
    """Where packages are installed for the manifests among these files. Elsewhere `vendor` may be source."""
    manifests = list(filter(is_manifest, paths))
    return [
        posixpath.join(posixpath.dirname(path), name)
        for each in TOOLCHAINS
        for name in each.dependency_folders
        for path in filter(_file_pattern(each.manifests).search, manifests)
    ]


def home_files_in_use(paths: Collection[str]) -> list[HomeFiles]:
    """What the toolchains that a tree uses keep in the home folder."""
    return _home_files_in_use(tuple(paths))


@lru_cache(maxsize=16)  # every sandboxed command asks
def _home_files_in_use(paths: tuple[str, ...]) -> list[HomeFiles]:
    manifests = list(filter(is_manifest, paths))
    return [
        each.home
        for each in TOOLCHAINS
        if each is generic.TOOLCHAIN
        or (not each.needs_manifest and any(path.endswith(each.suffixes) for path in paths))
        or any(map(_file_pattern(each.manifests).search, manifests))
    ]


@cache
def has_test_name(path: str) -> bool:
    """Whether this is source code that is named as a test, wherever it lies."""
    names = _file_pattern(_TEST_NAME, *(each.test_files for each in TOOLCHAINS))
    return path.endswith(SOURCE_SUFFIXES) and bool(names.fullmatch(posixpath.basename(path)))


def named_tests(folder: Folder, suffixes: tuple[str, ...]) -> list[str]:
    """The paths of one language's files in a folder that are named as tests."""
    return [folder.join(name) for name in folder.files if name.endswith(suffixes) and has_test_name(name)]


@cache
def is_test(path: str) -> bool:
    """Whether this is source code that holds tests, going by its name or its folder."""
    in_test_folder = path.endswith(SOURCE_SUFFIXES) and bool(re.search(_TEST_FOLDER, path))
    return has_test_name(path) or (in_test_folder and posixpath.basename(path) not in _TEST_SUPPORT)


def may_hold_tests(path: str) -> bool:
    """Whether this is a test, or a source file of a language that keeps tests beside the code."""
    return is_test(path) or path.endswith(tuple(WITH_INLINE_TESTS_OF))


def is_for_tests(path: str) -> bool:
    """Whether this is a test, or a fixture or helper of one."""
    in_folder = re.search(f"{_TEST_FOLDER}|{_TEST_DATA_FOLDER}", path)
    return bool(in_folder) or has_test_name(path) or posixpath.basename(path) == "conftest.py"
