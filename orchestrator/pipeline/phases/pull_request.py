"""Push the reviewed branch, and open its pull request or bring that up to date."""

from dataclasses import dataclass
from urllib.parse import quote

from orchestrator.core import events, pull_request_text
from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.core.text import one_line
from orchestrator.pipeline import added_tasks
from orchestrator.pipeline.cycle import Cycle
from orchestrator.system import files
from orchestrator.system.git import remotes
from orchestrator.system.git.remotes import HostedRepository
from orchestrator.system.github import GitHub, GitHubFailed, PullRequestInfo, RepositoryInfo

PULL_REQUEST = Command("finish", "pr")


@dataclass(frozen=True)
class _Destination:
    """Where on GitHub the branch is pushed, and where its pull request is opened."""

    github: GitHub
    remote: str
    head: str
    """`owner:branch`."""
    repository: str
    base_branch: str


def open_pull_request(cycle: Cycle) -> str | None:
    """Returns a sentence that says where the pull request is, or how to open it.

    None if others have pushed to the branch. Then nothing is pushed, and a task takes their commits in first.
    """
    repository, began, sent = cycle.repository, cycle.began, cycle.progress.pull_request
    candidates = [sent.remote] if sent else remotes.push_candidates(repository, began.base_branch)
    if not candidates:
        raise Misconfigured(
            "There is no remote to push to.",
            Advice("Add one with `git remote add`", (PULL_REQUEST,)),
        )
    if not (destination := _destination(cycle, candidates)):
        repository.push(candidates[0], began.branch)
        return f"Pushed {began.branch} to {candidates[0]}.\n{_how_to_open(cycle, candidates[0])}"
    existing = destination.github.find_open_pull_request(destination.repository, destination.head)
    if sent and not existing:
        return f"{sent.url} is no longer open, so nothing was pushed. The work stays on {began.branch}."
    if sent and take_in_pushed_commits(cycle):
        return None
    repository.push(destination.remote, began.branch)
    pushed = f"Pushed {began.branch} to {destination.remote}."
    if existing:
        _record(cycle, destination, _update(cycle, destination, existing))
        return f"{pushed} Updated {existing.html_url}"
    try:
        created = _create(cycle, destination)
    except GitHubFailed as error:
        return f"{pushed} {error.reason}\n{_how_to_open(cycle, destination.remote)}"
    _record(cycle, destination, created)
    return f"{pushed} Opened {created.html_url}"


def take_in_pushed_commits(cycle: Cycle) -> bool:
    """Add a task that merges the commits that others have pushed to the branch. Returns whether there are any."""
    repository, branch, progress = cycle.repository, cycle.began.branch, cycle.progress
    sent, tip = progress.pull_request, progress.tip
    assert sent and tip
    theirs = repository.fetch_branch(sent.remote, branch)
    if not repository.contains(theirs.commit, sent.commit):
        raise Refused(
            f"Somebody has rewritten {branch} on {sent.remote}, and we never push over that.",
            Advice(f"Combine the two versions with git. Ours is on your local {branch}"),
        )
    if repository.contains(tip.commit, theirs.commit):
        return False
    cycle.tell(added_tasks.merge_pushed(cycle, sent.remote, theirs))
    return True


def _destination(cycle: Cycle, candidates: list[str]) -> _Destination | None:
    """The first remote that the user may push to. None if `gh` cannot tell."""
    sent = cycle.progress.pull_request
    for remote in candidates:
        if not (hosted := remotes.hosted_at(cycle.repository, remote)):
            return None
        github = GitHub(hosted.host)
        if not sent and not github.is_signed_in():
            return None
        try:
            own = github.repository(hosted.name)
        except GitHubFailed as error:
            if sent:
                raise
            cycle.tell(error.reason)  # git's own login may reach a repository that `gh`'s does not
            return None
        if own.can_push or len(candidates) == 1:
            head = f"{own.name.partition('/')[0]}:{cycle.began.branch}"
            target = (
                github.repository(own.parent) if own.parent and _targets_parent(cycle, remote, own) else own
            )
            return _Destination(
                github, remote, head, target.name, _base_branch(cycle) or target.default_branch
            )
    return None


def _targets_parent(cycle: Cycle, remote: str, fork: RepositoryInfo) -> bool:
    """A fork may be a project of its own, so its parent gets the pull request only if that is a remote too."""
    repository = cycle.repository
    if sent := cycle.progress.pull_request:
        return sent.repository != fork.name
    if repository.setting(f"remote.{remote}.gh-resolved") == "base":  # from `gh repo set-default`
        return False
    hosted = (remotes.hosted_at(repository, each) for each in repository.remotes())
    return str(fork.parent).lower() in {each.name.lower() for each in hosted if each}


def _base_branch(cycle: Cycle) -> str | None:
    """The remote's name for the branch that the cycle started from."""
    local = cycle.began.base_branch
    tracked = cycle.repository.setting(f"branch.{local}.merge") if local else None
    return tracked.removeprefix("refs/heads/") if tracked else local


def _create(cycle: Cycle, destination: _Destination) -> PullRequestInfo:
    return destination.github.create_pull_request(
        destination.repository,
        head=destination.head,
        base=destination.base_branch,
        title=_title(cycle),
        body=pull_request_text.body(cycle.progress, _template(cycle)),
    )


def _update(cycle: Cycle, destination: _Destination, existing: PullRequestInfo) -> PullRequestInfo:
    """Update the pull request's text, and its title unless somebody else has changed that."""
    sent = cycle.progress.pull_request
    return destination.github.update_pull_request(
        destination.repository,
        existing.number,
        title=_title(cycle) if sent and sent.title == existing.title else existing.title,
        body=pull_request_text.body(cycle.progress, existing.body or ""),
    )


def _record(cycle: Cycle, destination: _Destination, pull_request: PullRequestInfo) -> None:
    assert cycle.progress.tip
    cycle.record(
        events.PullRequestSent(
            host=destination.github.host,
            repository=destination.repository,
            number=pull_request.number,
            url=pull_request.html_url,
            remote=destination.remote,
            title=_title(cycle),
            commit=cycle.progress.tip.commit,
        )
    )


def _title(cycle: Cycle) -> str:
    return one_line(cycle.progress.branch_title or cycle.progress.title)


def _template(cycle: Cycle) -> str:
    tree = cycle.began.fork.tree
    path = pull_request_text.template_path(cycle.repository.files(tree))
    return cycle.repository.read(tree, path) if path else ""


def _how_to_open(cycle: Cycle, remote: str) -> str:
    body = cycle.project.cycle_file("pull-request.md")
    files.write_text(body, pull_request_text.body(cycle.progress, _template(cycle)))
    own, upstream = (remotes.hosted_at(cycle.repository, each) for each in (remote, remotes.UPSTREAM))
    where = f"at {_compare_link(cycle, own, upstream)}" if own else "on your git host"
    return f"Open the pull request {where}, with {body} as its text."


def _compare_link(cycle: Cycle, own: HostedRepository, upstream: HostedRepository | None) -> str:
    branch, base = quote(cycle.began.branch), _base_branch(cycle)
    if "gitlab" in own.host:
        return f"https://{own.host}/{own.name}/-/merge_requests/new?merge_request[source_branch]={branch}"
    target = upstream if upstream and upstream.host == own.host else own
    head = branch if target == own else f"{own.owner}:{branch}"
    compared = f"{quote(base)}...{head}" if base else head
    return f"https://{target.host}/{target.name}/compare/{compared}?expand=1"
