"""The pipeline's commands, as the model's tool and the user's slash commands reach them."""

import re
import threading
from collections.abc import Callable
from functools import partial

from orchestrator.chat import finish, reports, starting
from orchestrator.chat.action_request import ActionRequest
from orchestrator.chat.channel import PluginChannel
from orchestrator.chat.reports import Fingerprint
from orchestrator.chat.runs import RunWatcher
from orchestrator.chat.wording import ACTIONS, READ_ONLY, ChatWording
from orchestrator.cluster import setup
from orchestrator.core import advice, guidance
from orchestrator.core.advice import Command
from orchestrator.core.errors import OrchestrateError, Refused
from orchestrator.core.text import one_line
from orchestrator.pipeline import api
from orchestrator.pipeline.run import RunOptions
from orchestrator.system.project import CYCLE_NAME, DEFAULT_CYCLE
from orchestrator.views import cycles

_NEED_TEXT = ("start", "fix", "answer", "revise", "tell", "add", "retry", "skip", "undo", "finish")
_TEXT_LIMIT = 100_000
_CYCLE_OPTION = re.compile(r"\A--cycle[ =](\S+)|\s--cycle[ =](\S+)\Z")
_FINISH_QUESTIONS = {
    "merge": "Merge {branch} into your branch?",
    "pr": "Push {branch}, and open a pull request?",
    "keep": "End the cycle, and keep {branch} as it is?",
    "discard": "Delete {branch} and all the work on it?",
}
_RUNNING = "The run goes on in the background, even if this chat closes, and reports here."


class ChatActions:
    """Carries out each command through the pipeline's API. The method `_NAME` is the action NAME."""

    def __init__(self, folder: str, channel: PluginChannel, watcher: RunWatcher) -> None:
        self._folder = folder
        self._channel = channel
        self._watcher = watcher
        self._starting_a_run = threading.Lock()

    def perform(self, request: ActionRequest) -> str:
        """Returns what happened. Raises Refused, with its advice worded for the chat."""
        try:
            self._prepare(request)
            outcome: str = getattr(self, f"_{request.action}")(request)
        except OrchestrateError as error:
            raise Refused("\n".join((*request.notices, request.wording.error(error)))) from None
        if request.notices and not request.typed:  # the user does not see a tool's result
            self._channel.call(
                "post", session=request.session.name, text="\n".join(("orchestrate:", *request.notices))
            )
        return "\n".join((*request.notices, outcome)).strip()

    def _prepare(self, request: ActionRequest) -> None:
        """Refuse a bad request. Otherwise clean its text, and take any `--cycle` option out of it."""
        action, text = request.action, request.text.encode(errors="replace").decode().strip()
        if action not in ACTIONS:
            listed = "\n".join(f"- {name}: {summary}" for name, summary in ACTIONS.items())
            raise Refused(
                f"There is no action {one_line(action, 40)}. Type /orchestrate and one of:\n{listed}"
            )
        if "\0" in text:
            raise Refused("The text holds a null byte. Remove it.")
        if len(text) > _TEXT_LIMIT:
            raise Refused(
                f"The text is over {_TEXT_LIMIT:,} characters. Put it in a file, and name that instead."
            )
        if found := _CYCLE_OPTION.search(text):
            name, text = (found[1] or found[2]).lower(), text.replace(found[0], "").strip()
            if not re.fullmatch(CYCLE_NAME, name):
                raise Refused("Name a cycle with up to 40 letters, digits, hyphens and underscores.")
            if action not in ("start", "fix") and name not in (DEFAULT_CYCLE, *request.project.cycle_names()):
                raise Refused(
                    f"There is no cycle named {name}.", advice.run(Command("list", purpose="to see them all"))
                )
            request.project = request.project.with_cycle(name)
        if not text and action in _NEED_TEXT:
            raise Refused(f"`{action}` needs some text after it. {ACTIONS[action]}.")
        if request.session.has_unanswered_news and not request.typed and action not in (*READ_ONLY, "stop"):
            raise Refused("The run has reported, and the user has not replied yet. Wait for them.")
        request.text = text

    # Reading.

    def _status(self, request: ActionRequest) -> str:
        if api.read(request.project).running:
            self._watcher.watch(request.project, request.session)
        return reports.show_status(request.project, request.session)

    def _list(self, request: ActionRequest) -> str:
        return cycles.as_text(api.list_cycles(request.project), ChatWording())

    def _log(self, request: ActionRequest) -> str:
        task = request.text.replace("--full", "").strip()
        return reports.log(request.project, task or None, full="--full" in request.text)

    def _diff(self, request: ActionRequest) -> str:
        return reports.diff(request.project, request.text or None)

    # Starting and stopping.

    def _start(self, request: ActionRequest) -> str:
        given = starting.parse(request.text)
        last_reply = partial(self._channel.call, "lastReply", session=request.session.name)
        starting.open_cycle(request, given, self._folder, lambda: last_reply() or "")
        return self._resume(request, given.options)

    _fix = _start

    def _next(self, request: ActionRequest) -> str:
        given = starting.parse(request.text)
        if given.commit and not request.typed:
            raise Refused("Only the user may give --commit here.", advice.run(Command("next", "--commit")))
        if given.decisions:
            request.require_consent(f"Continue the run with {' '.join(given.decisions)}?")
        self._require_consent_in_plan_mode(request)
        if given.commit:
            starting.commit(request, starting.uncommitted(request.project))
        return self._resume(request, given.options)

    def _stop(self, request: ActionRequest) -> str:
        self._watcher.forget(request.project)
        return _worded(request, api.stop(request.project))

    def _finish(self, request: ActionRequest) -> str:
        how, *rest = request.text.lower().split()
        if how not in _FINISH_QUESTIONS:
            raise Refused(f"Finish with one of: {', '.join(_FINISH_QUESTIONS)}.")
        if "--follow" in rest:
            follow = advice.Wording(request.project.cycle).command(Command("finish", "pr --follow"))
            raise Refused(f"Following a pull request needs a terminal. Run {follow} there.")
        began = api.read(request.project).require_cycle().began
        if began:
            request.require_consent(_FINISH_QUESTIONS[how].format(branch=began.branch))
        confirmed = not request.typed or rest == ["--confirm", "discard"]
        request.notices.append(
            finish.finish(request.project, request.session, how, "discard" if confirmed else "")
        )
        return ""

    def _abandon(self, request: ActionRequest) -> str:
        request.require_consent("Abandon the cycle? Its branch is kept.")
        self._watcher.forget(request.project)
        return _worded(
            request, api.abandon(request.project, request.notices.append, setup.delete_remote_refs)
        )

    def _unlock(self, request: ActionRequest) -> str:
        cycle = api.read(request.project).require_cycle().opened.id
        request.require_consent("Allow edits in this session, although the plan is not approved yet?")
        request.session.memory.unlocked.append(cycle)
        return "This session may edit the project. Agents see those edits only once they are committed."

    # Replying and steering.

    def _answer(self, request: ActionRequest) -> str:
        pending = api.pending(request.project)
        if pending and pending.kind in ("consent", "takeover"):
            request.require_consent(
                f"Answer “{one_line(request.text, 60)}” to the question above?\n{pending.text}"
            )

        def check_consent() -> None:
            if not (request.typed or request.has_consent) or api.pending(request.project) != pending:
                raise Refused("Not recorded: the question changed just now.", advice.run(Command("status")))

        return self._steer(
            request, partial(api.answer, request.project, request.text, check_consent=check_consent)
        )

    def _approve(self, request: ActionRequest) -> str:
        project, session = request.project, request.session
        now, pending = Fingerprint.of(project), api.pending(project)
        if pending and pending.stale and not api.read(project).running:
            self._resume(request)
            raise Refused("Not approved: the text changed after the question, so it will be shown again.")
        if session.memory.shown.get(now.question, now.documents) != now.documents:
            status = reports.show_status(project, session)
            raise Refused(f"Not approved: a document or the config changed after the question.\n\n{status}")
        if not request.typed:
            request.require_consent(_approval_question(request, pending))

        def check_unchanged() -> None:
            if Fingerprint.of(project) != now:
                raise Refused("Not approved: the text changed just now.", advice.run(Command("status")))

        return self._steer(request, partial(api.approve, project, check=check_unchanged))

    def _revise(self, request: ActionRequest) -> str:
        if request.text == "--findings":
            return self._steer(request, partial(api.fix_findings, request.project))
        return self._steer(request, partial(api.revise, request.project, request.text))

    def _tell(self, request: ActionRequest) -> str:
        task, note = _task_and_note(request.text)
        if not note:
            raise Refused("Write the note after the task.", advice.run(Command("tell", "TASK NOTE")))
        self._require_consent_in_plan_mode(request)
        return _worded(request, api.tell_task(request.project, task, note, request.notices.append))

    def _add(self, request: ActionRequest) -> str:
        return self._steer(request, partial(api.add, request.project, request.text))

    def _retry(self, request: ActionRequest) -> str:
        return self._steer(request, partial(api.retry, request.project, *_task_and_note(request.text)))

    def _skip(self, request: ActionRequest) -> str:
        request.require_consent(f"Skip {_task_name(request)}?")
        return self._steer(request, partial(api.skip, request.project, request.text))

    def _undo(self, request: ActionRequest) -> str:
        request.require_consent(f"Revert {_task_name(request)}?")
        return self._steer(request, partial(api.undo, request.project, request.text))

    def _sync(self, request: ActionRequest) -> str:
        return self._steer(request, partial(api.sync, request.project))

    def _steer(self, request: ActionRequest, record: Callable[[api.Tell], api.CommandResult]) -> str:
        """Record the user's command, and resume the run so that it acts on it."""
        self._require_consent_in_plan_mode(request)
        result = record(request.notices.append)
        return f"{result.message} {self._resume(request)}"

    def _require_consent_in_plan_mode(self, request: ActionRequest) -> None:
        if request.in_plan_mode and not request.has_consent:
            command = one_line(f"{request.action} {request.text}", 80)
            request.require_consent(f"You are in Plan mode. Let agents work on “{command}”?")

    def _resume(self, request: ActionRequest, options: RunOptions | None = None) -> str:
        project, session = request.project, request.session
        with self._starting_a_run:
            record = api.read(project)
            progress = record.progress
            # A run reopens a branch that was kept or offered, if the user has committed to it since.
            has_ended = progress and progress.closed and progress.closed.is_final
            if not progress or has_ended or record.status().condition == "foreign":
                return reports.show_status(project, session)
            if not progress.began:
                session.memory.designing[project.cycle or DEFAULT_CYCLE] = progress.opened.id
            if record.running and options in (None, RunOptions()):
                self._watcher.watch(project, session)
            else:
                self._watcher.resume(project, session, options or RunOptions())
        return _RUNNING


def _approval_question(request: ActionRequest, pending: api.Pending | None) -> str:
    if pending and pending.kind == "approval":
        documents = " and the ".join(pending.documents)
        return f"Approve the {documents}?\n{starting.models_and_budget(request)}"
    if pending and pending.kind == "takeover":
        return f"Take this work over?\n{pending.text}"
    if pending and pending.kind != "finish" and pending.recommended:
        return f"Answer “{one_line(pending.recommended, 200)}” to the question above?\n{pending.text}"
    if pending and pending.kind == "pause":
        return f"Approve what is described above?\n{pending.text}"
    raise Refused(
        f"Nothing is waiting for approval.\n\n{reports.show_status(request.project, request.session)}"
    )


def _worded(request: ActionRequest, result: api.CommandResult) -> str:
    return request.wording.message(result.message, result.advice)


def _task_name(request: ActionRequest) -> str:
    state = guidance.require_task(api.read(request.project).require_cycle(), request.text)
    return f"{state.name} ({one_line(state.title, 60)})"


def _task_and_note(text: str) -> tuple[str, str]:
    """The note may be spelled as in a terminal: `3 --note "HINT"`."""
    task, *rest = text.split(maxsplit=1)
    return task, re.sub(r"""(?s)\A(?:--note[ =]\s*)?(["']?)(.*)\1\Z""", r"\2", "".join(rest))
