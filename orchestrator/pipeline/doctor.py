"""Check the machine and the project without calling a model, for `doctor` and `init`."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.agents.roles import IMPLEMENTER
from orchestrator.agents.runtime import AgentRuntime
from orchestrator.core.config import AUTO, Cluster, Config
from orchestrator.core.errors import OrchestrateError
from orchestrator.opencode import binary
from orchestrator.pipeline.checks import doctor as check_doctor
from orchestrator.pipeline.cycle import make_folder
from orchestrator.pipeline.first_commit import has_first_commit
from orchestrator.system import app_folders, config_file, files
from orchestrator.system.git.repository import Repository
from orchestrator.system.journal import Journal
from orchestrator.system.project import Project
from orchestrator.system.sandbox import base_policy, enforcers


def examine(
    project: Project, reach_cluster: Callable[[Cluster], str], run_checks: bool = False
) -> Iterator[tuple[str, bool, str]]:
    """Each subject, whether it is in order, and what was found or is to be done."""
    config = Config()

    def git() -> str:
        repository = Repository(project.root)
        has_first_commit(project)
        remark = "; no identity is set, so commits will be by `orchestrate`" if repository.identity else ""
        return ".".join(map(str, repository.version())) + remark

    def read_config() -> str:
        nonlocal config
        config = config_file.load(project)
        return "valid" if config != Config() else "all defaults; `orchestrate init` proposes a config"

    def opencode() -> str:
        found = binary.find()
        return f"{found.version} at {found.path}; ripgrep at {binary.ripgrep()}"

    def confinement() -> str:
        base_policy.opened_by_user(config.sandbox, Path(project.root))
        return enforcers.describe(config.sandbox.enabled)

    def models() -> str:
        with _runtime(project, config) as runtime:
            chosen = runtime.models.choose()
            runtime.server.require_guard(runtime.server.idle)
            warnings = runtime.models.warnings({*chosen.ladder, chosen.reviewer, chosen.judge})
        roles = f"{' → '.join(chosen.ladder)}; reviewer {chosen.reviewer}; judge {chosen.judge}"
        return "\n".join([roles, *warnings])

    def checks() -> str:
        return check_doctor.try_out(project, config) if run_checks else check_doctor.describe(project, config)

    def cluster() -> str:
        return reach_cluster(config.cluster) if config.cluster else ""

    subjects: dict[str, Callable[[], str]] = {
        "git": git, "config": read_config, "OpenCode": opencode, "sandbox": confinement,
        "models": models, "checks": checks, "cluster": cluster,
    }  # fmt: skip
    for subject, look in subjects.items():
        try:
            if found := look():
                yield subject, True, found
        except OrchestrateError as error:
            yield subject, False, str(error)
            if look is read_config:
                return  # the rest would describe the defaults, which a run would not use


def propose_config(project: Project, provider: str | None) -> str:
    with _runtime(project, Config(), models=None) as runtime:
        ladder = runtime.models.propose_ladder(provider)
        warnings = runtime.models.warnings(ladder)
    lines = [
        "# Every key is optional. The Configuration page of orchestrate's manual explains them all.",
        *(f"# {warning}" for warning in warnings),
        "models:",
        f"  ladder: {json.dumps(ladder)}  # implementers, weakest first; the last also reviews",
        # Not the commands themselves: they change when a task adds a dependency, a suite or a linter.
        f"verify: {AUTO}  # the project's own checks, as `orchestrate doctor` lists them; or give commands",
        f"setup: {AUTO}  # installs each worktree's packages; or give a command, or `none`",
        "# jobs: 4  # agents at once",
        "budget: {cost: 20.0}  # dollars for a cycle",
    ]
    return "\n".join(lines) + "\n"


def save_config(project: Project, text: str) -> None:
    """Any earlier config is kept beside it, with `.old` added to its name."""
    path = project.skillful(config_file.NAME)
    make_folder(project)
    if os.path.exists(path):
        os.replace(path, f"{path}.old")
    files.write_text(path, text)


@contextmanager
def _runtime(project: Project, config: Config, **launch: object) -> Iterator[AgentRuntime]:
    unused = Journal(app_folders.cache() / "no-journal.db")
    with AgentRuntime(
        Path(project.root), config, [IMPLEMENTER], unused, "doctor", None, None, **launch
    ) as runtime:
        yield runtime
