"""Rules of docs/architecture.md that import-linter cannot check."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import orchestrator

PACKAGE = Path(orchestrator.__file__).parent
OF_OPENCODE = re.compile(
    r"\.opencode\b|opencode\.json|\bOPENCODE_(?!AGENT_SKILLS)|filePath|apply_patch|external_directory"
)


@cache
def modules():
    return {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): list(
            ast.walk(ast.parse(path.read_text()))
        )
        for path in PACKAGE.rglob("*.py")
    }


def test_only_one_package_spells_the_files_variables_and_tool_arguments_of_opencode():
    found = []
    for name, nodes in modules().items():
        if name.split(".")[1:2] not in (["opencode"], ["demo"]):  # the demo plays a provider for OpenCode
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            strings = (node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
            found += [(name, node.value) for node in strings if OF_OPENCODE.search(str(node.value))]
    assert not found


def test_no_modules_import_each_other_even_lazily():
    imports = {
        name: {
            f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in modules() else node.module
            for node in nodes
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for name, nodes in modules().items()
    }
    assert set(modules()) <= set(graphlib.TopologicalSorter(imports).static_order())


def test_every_public_class_has_a_docstring_and_a_name_of_its_own():
    classes = [node for nodes in modules().values() for node in nodes if isinstance(node, ast.ClassDef)]
    public = [node for node in classes if not node.name.startswith("_")]
    assert not [node.name for node in public if not ast.get_docstring(node)]
    assert not [name for name, times in Counter(node.name for node in public).items() if times > 1]


@pytest.mark.parametrize("command", ["--help", "eval --help", "install --help"])
def test_help_loads_neither_the_pipeline_nor_a_slow_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "orchestrator", *command.split()]
    imported = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    assert "click" in imported and not re.findall(
        r"pydantic|msgspec|jinja2|httpx|orchestrator\.pipeline", imported
    )


def test_no_message_names_a_page_of_our_manual_by_a_path_that_the_users_project_lacks():
    pages = [f"docs/{page.name}" for page in (PACKAGE.parent / "docs").glob("*.md")]
    for name, nodes in modules().items():
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        strings = [
            str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings
        ]
        assert not [text for text in strings if any(page in text for page in pages)], name
