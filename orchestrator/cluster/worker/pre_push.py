"""Take secrets out of an agent's work before it is pushed."""

from orchestrator.core.secrets import MASK, Masker
from orchestrator.core.steps import Edited
from orchestrator.core.work import critical
from orchestrator.system.git import lfs, transport
from orchestrator.system.git.repository import SUBMODULE, Repository


def mask_secrets(repository: Repository, mask: Masker, outcome: Edited) -> Edited:
    """Replace secrets in the work. On one machine a fix round removes them, but here they would be pushed first."""
    work = outcome.work
    if not mask:
        return outcome

    clean = {}
    for path, (mode, blob) in repository.written_files(work.base.tree, work.head.tree).items():
        text = "" if mode == SUBMODULE else transport.blob(repository, blob)
        if is_in_lfs := lfs.is_pointer(text):
            text = lfs.content_of(repository, text)
        found = mask.found(text)
        if secret := found - repository.found_in(work.base.tree, found):
            masked = Masker(secret)(text)
            clean[path] = (
                mode,
                repository.write_blob(lfs.store(repository, masked) if is_in_lfs else masked)[1],
            )
    if not clean:
        return outcome
    fault = critical(
        f"A secret value in {', '.join(sorted(clean))} was replaced by {MASK}",
        "Read it from its file at run time.",
    )
    work = repository.work(work.base, repository.with_files(work.head.tree, clean))
    return outcome.replace(work=work, faults=(*outcome.faults, fault))
