"""Enforce a policy with Seatbelt, the sandbox of macOS. This has not been run on a Mac."""

import os

from orchestrator.system.sandbox.policy import CONNECT, HIDDEN, READ, WRITE, Policy

PROGRAM = "/usr/bin/sandbox-exec"
# From unistd.h. xcrun, clang and mktemp use these two folders whatever TMPDIR says.
_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR = 65537, 65538

# A later rule wins. `open`, `osascript`, `launchctl`, `defaults` and `pbpaste` ask a service outside the sandbox to
# act for them, so those requests are denied. `ps` is a setuid program, which cannot start inside a sandbox.
_START = """(version 1)
(allow default)
(deny file-read-data file-write*)
(deny lsopen)
(deny appleevent-send)
(deny job-creation)
(deny user-preference-write)
(deny file-mount file-unmount)
(deny mach-lookup (global-name "com.apple.pasteboard.1"))
(deny signal)
(allow signal (target same-sandbox))
(deny network-outbound (remote unix-socket (path-regex #"^/")))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(allow process-exec (literal "/bin/ps") (with no-sandbox))
(allow file-read-data (subpath "/dev"))
(allow file-write* (regex #"^/dev/(null|zero|tty|ptmx|fd/|dtracehelper)"))
"""
_CONNECT = "(allow network-outbound (remote unix-socket (subpath {path})))\n"
_RULES = {
    READ: "(allow file-read-data (subpath {path}))\n",
    WRITE: "(allow file-read-data file-write* (subpath {path}))\n" + _CONNECT,
    CONNECT: _CONNECT,
    HIDDEN: "(deny file-read-data file-write* (subpath {path}))\n",
}
# Yarn reads every .npmrc above the worktree that it can see, and stops if it may not.
_PRETEND_MISSING = "(deny file-read-metadata (literal {path}))\n"
_LIST_FOLDER = "(allow file-read-data (literal {path}))\n"


def system_temp_folders() -> list[str]:
    return [os.confstr(name) or "" for name in (_DARWIN_USER_TEMP_DIR, _DARWIN_USER_CACHE_DIR)]


def confine(policy: Policy, argv: list[str]) -> list[str]:
    """Returns a command that runs `argv` under the policy."""
    rules = [(path, _RULES[access]) for path, access in policy.effective_rules()]
    rules += [(path, _PRETEND_MISSING) for path in policy.token_files if policy.access(path) == HIDDEN]
    # The loader lists /, and several JavaScript tools list every folder above the one that they work in.
    folder = policy.folder
    while folder != "/":
        folder = os.path.dirname(folder)
        rules.append((folder, _LIST_FOLDER))
    # Paths go in as parameters, so that none can be read as the profile's own text.
    profile, parameters = _START, []
    for number, (path, rule) in enumerate(rules):
        profile += rule.format(path=f'(param "P{number}")')
        parameters += ["-D", f"P{number}={path}"]
    return [PROGRAM, *parameters, "-p", profile, *argv]
