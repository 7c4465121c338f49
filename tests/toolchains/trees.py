"""Small projects as dictionaries, and what detection finds in them."""

import json
import textwrap

from orchestrator.toolchains.detection import detect
from orchestrator.toolchains.files import Host


def detected(files, programs=("npx",), has_pytest=True, own_index=False):
    texts = {path: textwrap.dedent(text) for path, text in files.items()}
    pip_settings = "global.index-url='http://mirror.invalid'" if own_index else ""
    host = Host(
        lambda name: name if name in programs else None,
        lambda *words: pip_settings if "pip" in words else str(has_pytest),
    )
    return detect(texts, texts.__getitem__, host)


def checks(files, **host):
    return [f"{check.kind}: {check.shell}" for check in detected(files, **host).checks]


def setup(files, **host):
    return " ; ".join(command.shell for command in detected(files, **host).setup)


def package(dependencies="", name="a", **scripts):
    """In a script's name, `__` stands for a colon."""
    scripts = {key.replace("__", ":"): text for key, text in scripts.items()}
    return json.dumps(
        {"name": name, "scripts": scripts, "devDependencies": dict.fromkeys(dependencies.split(), "1")}
    )


def workflow(*steps, on="push", **job):
    """JSON is YAML too. A step that is a string is a command."""
    listed = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {".github/workflows/ci.yml": json.dumps({"on": on, "jobs": {"main": {"steps": listed, **job}}})}
