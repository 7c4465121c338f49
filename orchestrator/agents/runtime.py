"""Start what agents need on this machine: a private folder, the sandbox and an OpenCode server."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.agents.budget import check_budget
from orchestrator.agents.conversation import ConversationContext
from orchestrator.agents.dispatch_log import DispatchLog
from orchestrator.agents.models import ModelCatalog, expected_models
from orchestrator.agents.provider_waits import ProviderWaits
from orchestrator.agents.replies import AgentReply
from orchestrator.agents.roles import Role
from orchestrator.agents.runner import AgentRunner
from orchestrator.agents.templates import Prompts
from orchestrator.core.config import Config
from orchestrator.core.errors import Interrupted
from orchestrator.core.secrets import Masker
from orchestrator.opencode import binary, sessions
from orchestrator.opencode.api import Launch, Server, key_variables, private_paths
from orchestrator.system import app_folders, diagnostic_log, run_folder
from orchestrator.system.journal import Journal
from orchestrator.system.sandbox.runner import Sandbox


def hidden_paths(project: Path, config: Config) -> list[Path]:
    """What no sandboxed command may read: OpenCode's logins, and the TLS key that lets one send jobs to workers."""
    key_file = config.cluster and config.cluster.key_file
    return [*private_paths(), *([project / os.path.expanduser(key_file)] if key_file else [])]


class AgentRuntime(ExitStack):
    """Builds and owns the parts that agents need. Making one starts OpenCode, so use it in a `with` block."""

    def __init__(
        self,
        project: Path,
        config: Config,
        /,
        roles: Sequence[Role[AgentReply]],
        journal: Journal,
        cycle: str,
        mask: Masker | None = None,
        prompts: Prompts | None = None,
        **launch_options: Any,
    ) -> None:
        """Dispatches are filed in `journal` under `cycle`, and the budget covers all of those."""
        super().__init__()
        self._config = config
        self.prompts = prompts or Prompts(project, role_skills=config.role_skills)
        program = binary.find()
        app_folders.make_all_private()
        self.private = self.enter_context(run_folder.temporary())
        self.sandbox = Sandbox(self.private, config.sandbox, project, hidden=hidden_paths(project, config))
        self.sandbox.provider_keys |= key_variables(project)
        self.mask = Masker(self.sandbox.user_settings.tokens()) if mask is None else mask
        self.dispatches = DispatchLog(journal, cycle, self.mask)
        self._waits = ProviderWaits(config.limits)
        diagnostic_log.mask_with(self.mask)
        settings = Launch(
            project=project,
            agents={role.agent: self.prompts.render(f"{role.name}.system") for role in roles},
            shell=self.sandbox.shell,
            database=sessions.database(cycle, program.major),
            models=expected_models(project, config.models),
            mcp=config.mcp,
        )
        self.server = Server(program, replace(settings, **launch_options), self.private, self.mask)
        self.callback(self.server.close)
        self.models = ModelCatalog(
            self.server, config.models, project, roles[0].agent, self.sandbox.provider_keys.update
        )

    def runner(self, stop: threading.Event, budget_check: Callable[[], None] | None = None) -> AgentRunner:
        """A runner that `stop` interrupts. A cluster's worker passes a check that asks the coordinator."""

        def may_spend() -> None:
            if stop.is_set():
                raise Interrupted("Stopped.")
            (budget_check or self.check_budget)()

        context = ConversationContext(
            self.server,
            self.models,
            self.dispatches,
            self._waits,
            self._config.models.fallback,
            self.mask,
            self._config.limits,
            self._config.mcp,
            stop,
            may_spend,
        )
        return AgentRunner(context, self.sandbox)

    def check_budget(self) -> None:
        check_budget(self._config.budget, self.dispatches.usages())
