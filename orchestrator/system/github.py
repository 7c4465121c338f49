"""GitHub's API, through the user's own `gh` and its login."""

import json
import os
import re
import shutil
import subprocess
from typing import Any
from urllib.parse import quote, urlencode

from orchestrator.core.errors import Misconfigured
from orchestrator.core.text import one_line
from orchestrator.core.value import Value

_SECONDS = 120
_ALLOW_ESCAPES = "--allow-escape-sequences"
_UNATTENDED = {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "NO_COLOR": "1"}
_FOR_A_TERMINAL = ("GH_FORCE_TTY", "CLICOLOR_FORCE", "GH_DEBUG")


class GitHubFailed(Misconfigured):
    """A request to GitHub failed."""

    def __init__(self, cause: str, status: str = "") -> None:
        super().__init__(f"{cause}\nFix that, then run the command again.")
        self.reason = cause
        self.status = status
        """The HTTP status, if GitHub answered."""


class RepositoryInfo(Value):
    """What GitHub says about a repository."""

    name: str
    default_branch: str
    can_push: bool
    parent: str | None
    """For a fork, the name of the repository that it was made from."""


class PullRequestInfo(Value):
    """What GitHub says about a pull request."""

    number: int
    html_url: str
    title: str
    body: str | None = None


class IssueInfo(Value):
    """What GitHub says about an issue. To its API, a pull request is an issue too."""

    title: str
    body: str | None = None
    pull_request: object = None


class GitHub:
    """One GitHub host. Repositories are named as `owner/project`."""

    def __init__(self, host: str) -> None:
        self.host = host

    def is_signed_in(self) -> bool:
        """False too without `gh`, and for a host that it does not know, to which nothing is then sent."""
        if not shutil.which("gh"):
            return False
        # One account with an expired token makes the first form fail, although the active one may work.
        status = ("auth", "status", f"--hostname={self.host}")
        return _gh(*status).returncode == 0 or _gh(*status, "--active").returncode == 0

    def repository(self, name: str) -> RepositoryInfo:
        found = self._json(f"repos/{name}")
        return RepositoryInfo(
            name=found["full_name"],
            default_branch=found["default_branch"],
            can_push=found.get("permissions", {}).get("push", False),
            parent=found.get("parent", {}).get("full_name"),
        )

    def find_open_pull_request(self, repository: str, head: str) -> PullRequestInfo | None:
        """`head` is `owner:branch`."""
        found = self._json(f"repos/{repository}/pulls?{urlencode({'head': head, 'state': 'open'})}")
        return PullRequestInfo.model_validate(found[0]) if found else None

    def create_pull_request(self, repository: str, **fields: str) -> PullRequestInfo:
        return PullRequestInfo.model_validate(self._json(f"repos/{repository}/pulls", "POST", fields))

    def update_pull_request(self, repository: str, number: int, **fields: str) -> PullRequestInfo:
        return PullRequestInfo.model_validate(
            self._json(f"repos/{repository}/pulls/{number}", "PATCH", fields)
        )

    def issue(self, repository: str, number: int) -> IssueInfo:
        return IssueInfo.model_validate(self._json(f"repos/{repository}/issues/{number}"))

    def can_write(self, repository: str, login: str) -> bool:
        """False too where GitHub will not say, as it does not to those without write access themselves."""
        try:
            found = self._json(f"repos/{repository}/collaborators/{quote(login)}/permission")
        except GitHubFailed as error:
            if error.status in ("403", "404"):
                return False
            raise
        return found["permission"] in ("admin", "write")

    def job_log(self, repository: str, job: int) -> str:
        """It may hold colour codes, which a recent `gh` prints only if asked to. An older one lacks the flag."""
        flags = [_ALLOW_ESCAPES] if _ALLOW_ESCAPES in _gh("api", "--help").stdout else []
        return self._request(f"repos/{repository}/actions/jobs/{job}/logs", *flags)

    def query(self, query: str, **variables: object) -> Any:
        return self._json("graphql", "POST", {"query": query, "variables": variables})["data"]

    def _json(self, path: str, method: str = "GET", body: object = None) -> Any:
        options = [f"--method={method}", *([] if body is None else ["--input=-"])]
        text = self._request(path, *options, stdin=json.dumps(body))
        try:
            return json.loads(text)
        except ValueError:
            raise GitHubFailed(f"{self.host} did not answer as GitHub does: {one_line(text)}") from None

    def _request(self, path: str, *options: str, stdin: str = "") -> str:
        done = _gh("api", f"--hostname={self.host}", *options, path, stdin=stdin)
        if done.returncode:
            status = re.search(r"HTTP (\d{3})", done.stderr)
            said = one_line(f"{done.stderr} {done.stdout}", 500)
            raise GitHubFailed(f"`gh api {path}` failed: {said}", status[1] if status else "")
        return done.stdout


def _gh(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    env = {name: value for name, value in os.environ.items() if name not in _FOR_A_TERMINAL} | _UNATTENDED
    try:
        return subprocess.run(
            ["gh", *arguments],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=env,
            timeout=_SECONDS,
        )
    except FileNotFoundError:
        raise Misconfigured("This needs GitHub's `gh`. Install it, and run `gh auth login`.") from None
    except subprocess.TimeoutExpired:
        raise GitHubFailed(f"GitHub did not answer in {_SECONDS} seconds.") from None
