"""Open a cycle from the chat. The user first sees its models, its cap and any uncommitted files."""

import argparse
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from orchestrator.agents.budget import describe_run
from orchestrator.chat.action_request import ActionRequest
from orchestrator.core.advice import ABANDON, PLACEHOLDERS, Advice, Command
from orchestrator.core.dispatch import Usage
from orchestrator.core.errors import Refused
from orchestrator.core.text import count, one_line
from orchestrator.opencode import user_config
from orchestrator.pipeline import api
from orchestrator.pipeline.run import RunOptions
from orchestrator.system import config_file
from orchestrator.system.project import Project

_STARTS_WITH_AN_OPTION = re.compile(r"--(spec|plan|issue|yes|finish|jobs|step|accept-red|commit)\b")
_FILES_NAMED = 8
_NOT_THE_USERS_WORK = (".skillful/", f"{user_config.PROJECT_FOLDER}/")


@dataclass(frozen=True)
class StartArguments:
    """The text of a `start`, `fix` or `next` command."""

    words: str
    options: RunOptions
    spec: str | None = None
    plan: str | None = None
    """Empty for the plan in the model's last reply."""
    issue: int | None = None
    commit: bool = False
    """Commit the user's uncommitted files first."""

    @property
    def decisions(self) -> list[str]:
        """The options that decide something in the user's place."""
        given = {
            "--yes": self.options.yes,
            f"--finish {self.options.finish}": self.options.finish,
            "--accept-red": self.options.accept_red,
        }
        return [option for option, value in given.items() if value]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refused(f"The options are wrong: {message}.")


def parse(text: str) -> StartArguments:
    """Options count only if the text begins with one, so that an idea may mention any."""
    if not _STARTS_WITH_AN_OPTION.match(text):
        return StartArguments(text, RunOptions())
    parser = _Parser(add_help=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--spec")
    parser.add_argument("--plan", nargs="?", const="")
    parser.add_argument("--finish", choices=("merge", "pr", "keep"))
    parser.add_argument("--issue", type=int)
    parser.add_argument("--jobs", type=int)
    for flag in ("--yes", "--step", "--accept-red", "--commit"):
        parser.add_argument(flag, action="store_true")
    try:
        given = parser.parse_intermixed_args(shlex.split(text))
    except ValueError:
        raise Refused("A quote in the options is never closed. Close it, and try again.") from None
    if given.jobs is not None and not 1 <= given.jobs <= 256:
        parser.error("--jobs takes a number from 1 to 256")
    options = RunOptions(given.yes, given.finish, given.jobs, given.step, given.accept_red)
    return StartArguments(" ".join(given.words), options, given.spec, given.plan, given.issue, given.commit)


def open_cycle(
    request: ActionRequest, given: StartArguments, folder: str, last_reply: Callable[[], str]
) -> None:
    """A spec or plan counts as approved only if the user typed its name."""
    project, tell = request.project, request.notices.append
    if sum((bool(given.words), given.spec is not None, given.plan is not None, bool(given.issue))) != 1:
        raise Refused(
            f"Give `{request.action}` one of: a description, --issue N, --spec FILE and --plan FILE."
        )
    if request.action == "fix" and not given.words:
        raise Refused("Describe the bug after `fix`.")
    if given.words.endswith((".md", ".json", ".jsonl")) and os.path.isfile(_path(folder, given.words)):
        raise Refused(f"{given.words} is a file. Give it after --plan or --spec.")
    if api.read(project).status().condition not in ("idle", "closed"):  # before the user is asked anything
        arguments = f"--cycle NAME {PLACEHOLDERS[request.action]}"
        beside = Command(request.action, arguments, "to open another beside it")
        raise Refused(
            "A cycle is still open here.", Advice(commands=(Command("status"), ABANDON), otherwise=beside)
        )
    named = given.spec or given.plan
    document = _path(folder, named) if named else None
    dirty = uncommitted(project, document)
    if not request.typed:
        dirty = _seek_consent(request, given, dirty)
    elif given.commit:
        dirty = commit(request, dirty)
    if given.plan == "":
        if not (reply := last_reply()).strip():
            raise Refused(
                "The model has written no plan in this session. Ask it for one, or name a file after --plan."
            )
        document = api.save_chat_plan(project, reply)

    if request.action == "fix":
        bugs = [bug.strip() for bug in re.split(r"(?m)^---$", given.words) if bug.strip()]
        request.project = api.start_from_bugs(project, bugs, tell)
    elif given.issue:
        request.project = api.start_from_issue(project, given.issue, tell)
    elif document and given.spec:
        request.project = api.start_from_spec(project, document, tell, approved=request.typed)
    elif document:
        request.project = api.start_from_plan(project, document, tell, request.typed, request.wording)
    else:
        request.project = api.start_from_idea(project, given.words, tell)
    if request.typed or given.commit or not request.has_consent:  # otherwise our question has shown them
        request.notices.append(models_and_budget(request))
    if dirty and request.typed:
        choices = (
            Command("next", "--commit", "to commit them first"),
            Command("next", purpose="to go on without"),
        )
        raise Refused(
            f"The cycle is open, and nothing is spent yet. {_uncommitted_notice(dirty)}",
            Advice(commands=choices),
        )


def models_and_budget(request: ActionRequest) -> str:
    config = config_file.load(request.project)
    ladder = config.models.ladder or (request.session.model or "your current model",)
    others = sorted(config.models.named() - set(ladder))
    models = " → ".join(ladder) + (f"; also {', '.join(others)}" if others else "")
    return "\n".join((f"Models: {models}", *describe_run("", config.budget, (), Usage())))


def uncommitted(project: Project, document: Path | None = None) -> list[str]:
    """The user's work that agents cannot see, other than the spec or plan that they are given."""
    return [
        path
        for path in api.uncommitted_files(project)
        if not path.startswith(_NOT_THE_USERS_WORK) and Path(project.root, path) != document
    ]


def commit(request: ActionRequest, paths: list[str]) -> list[str]:
    """Returns the files that are still uncommitted."""
    if len(paths) > _FILES_NAMED:
        raise Refused(
            f"{_uncommitted_notice(paths)} That is too many to commit unseen. Commit those that you need with git."
        )
    if paths:
        api.commit_files(request.project, paths)
        request.notices.append(f"Committed {_listed(paths)}.")
    return []


def _seek_consent(request: ActionRequest, given: StartArguments, dirty: list[str]) -> list[str]:
    """For a run that the model starts. Returns the files that stay uncommitted."""
    source = f"issue {given.issue}" if given.issue else given.spec or given.plan or "the plan above"
    subject = one_line(given.words or source, 70)
    options = f" with {' '.join(given.decisions)}" if given.decisions else ""
    run, details = f"a run{options} for “{subject}”", models_and_budget(request)
    if not dirty:
        if request.in_plan_mode or options:
            request.require_consent(f"Start {run}?\n{details}")
        return []
    details = f"{_uncommitted_notice(dirty)}\n{details}"
    if not given.commit:
        without = f"Start {run} without your uncommitted files?"
        if len(dirty) > _FILES_NAMED:
            request.require_consent(f"{without}\n{details}")
            return dirty
        if request.ask(f"{without} Reject to include them.\n{details}").granted:
            return dirty
    request.require_consent(f"Commit {_listed(dirty)}, then start {run}?")
    return commit(request, dirty)


def _uncommitted_notice(paths: list[str]) -> str:
    return f"Agents cannot see your {count(len(paths), 'uncommitted file')} ({_listed(paths)})."


def _listed(paths: list[str]) -> str:
    names = ", ".join(one_line(path, 80) for path in paths[:_FILES_NAMED])
    return f"{names}, …" if len(paths) > _FILES_NAMED else names


def _path(folder: str, name: str) -> Path:
    name = name.removeprefix("@")  # OpenCode completes a file's name as @FILE
    return Path(os.path.realpath(os.path.join(folder, os.path.expanduser(name))))
