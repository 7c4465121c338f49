"""Real OpenCode for tests and benchmarks: its built-in plugins are on, and it reaches only the scripted model."""

import json
import os
import shlex
import subprocess
from pathlib import Path

from orchestrator.opencode import binary

VERSIONS = {"1": binary.PINNED, "2": "2.2.5"}

# Made-up logins, as OpenCode 1.x stores them in auth.json. The OAuth token expires in the year 2100.
API_KEY = {"type": "api", "key": "made-up-key"}
OAUTH = {"type": "oauth", "access": "made-up-access", "refresh": "made-up-refresh", "expires": 4102444800000}

# Models in the catalogs of both major versions, weakest first. A ChatGPT login can use these too.
LADDERS = {
    "anthropic": ["anthropic/claude-sonnet-4-6", "anthropic/claude-opus-4-6"],
    "openai": ["openai/gpt-6-luna", "openai/gpt-6-sol"],
}

# OpenCode's plugins for these logins have their addresses built in.
_FIXED_HOSTS = {"chatgpt.com", "auth.openai.com", "api.githubcopilot.com"}


def program_folders(major):
    """The folders of OpenCode and of ripgrep. TEST_OPENCODE_1 and TEST_OPENCODE_2 choose other releases."""
    opencode = binary.fetch(os.environ.get(f"TEST_OPENCODE_{major}", VERSIONS[major]))
    return [str(opencode.path.parent), str(binary.ripgrep().parent)]


def environment(model, programs, home):
    """Variables that put OpenCode on PATH, with `scripted` as its only provider.

    A launcher sets the proxy for OpenCode alone, so that a test project can still install its packages.
    """
    opencode, ripgrep = programs
    proxy = model.proxy_variables()
    launcher = home / ".launcher" / Path(opencode).name / "opencode"  # the folder's name gives the version
    launcher.parent.mkdir(parents=True)
    settings = " ".join(f"{name}={value}" for name, value in {**proxy, "npm_config_offline": "true"}.items())
    launcher.write_text(f'#!/bin/sh\n{settings} exec {shlex.quote(opencode)}/opencode "$@"\n')
    launcher.chmod(0o755)
    variables = {name: value for name, value in model.environment().items() if name not in proxy}
    return {**variables, "PATH": os.pathsep.join((str(launcher.parent), os.environ["PATH"], ripgrep))}


def sign_in(model, programs, home, logins, unused=None):
    """Store logins by provider, and return the variables that point those providers at the scripted model.

    `unused` are further logins, for providers that no config mentions.

    OpenCode runs without the launcher, since we read its catalog from its own file. So the proxy is set for
    every program, and no package can be installed.
    """
    model.hosts |= _FIXED_HOSTS
    variables = {
        **model.proxy_variables(),
        "OPENCODE_CONFIG_CONTENT": json.dumps(model.config(*logins)),
        "NODE_TLS_REJECT_UNAUTHORIZED": "0",
        "PATH": os.pathsep.join((programs[0], os.environ["PATH"])),
    }
    stored = {**logins, **(unused or {})}
    if Path(programs[0]).name.startswith("opencode-1."):
        write_auth_file(home, stored)
    else:
        for provider, login in stored.items():
            body = json.dumps({"integrationID": provider, "value": _credential(provider, login)})
            command = ["opencode", "api", "--standalone", "POST", "/api/credential", "--data", body]
            env = {**os.environ, **variables}
            subprocess.run(command, cwd=home, env=env, input=b"", capture_output=True, check=True)
    return variables


def write_auth_file(home, logins):
    path = home / ".local/share/opencode/auth.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(logins))
    return path


def _credential(provider, login):
    """A login as OpenCode 2.x stores it."""
    if login["type"] == "api":
        return {"type": "key", "key": login["key"]}
    return {**login, "methodID": "chatgpt-browser" if provider == "openai" else "device"}
