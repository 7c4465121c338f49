"""Send a value with the commits that it names. Short text goes through Temporal, and the rest through git."""

import json
import os
from collections.abc import Callable, Collection, Iterator

from msgspec import Struct, structs

from orchestrator.cluster import machine
from orchestrator.cluster.protocol import Payload
from orchestrator.core.config import Cluster, Config
from orchestrator.core.errors import Misconfigured
from orchestrator.core.work import Commit
from orchestrator.pipeline.cycle import Cycle
from orchestrator.system.git.command import GitFailed
from orchestrator.system.git.repository import Repository
from orchestrator.system.git.transport import CLUSTER_REFS, Transport

_SHORT = 32_000
_TEMPORAL_LIMIT = 1_900_000


def commits_in(value: object) -> Iterator[str]:
    if isinstance(value, Commit):
        yield value.commit
    elif isinstance(value, Struct | tuple):
        for part in structs.astuple(value) if isinstance(value, Struct) else value:
            yield from commits_in(part)


def pack(
    transport: Transport | None, text: str, commits: Collection[str] = (), short: int = _SHORT
) -> Payload:
    """The payload can be unpacked elsewhere once its commits have been pushed."""
    if transport and len(text.encode(errors="replace")) > short:
        wrapped = transport.wrap(text)
        return Payload(wrapped=wrapped, commits=(*commits, wrapped))
    if not fits(text, _TEMPORAL_LIMIT):
        raise Misconfigured(
            "A job is too large for Temporal alone. Run the command in a clone of the workers' project, where "
            "it can go through git."
        )
    return Payload(text=text, commits=tuple(commits))


def fits(text: str, limit: int = _TEMPORAL_LIMIT // 2) -> bool:
    """Whether the text is small enough for Temporal, after the two JSON encodings that it goes through."""
    return len(json.dumps(json.dumps(text))) <= limit


def unpack(transport: Transport | None, payload: Payload) -> str:
    if not transport:
        return payload.text
    transport.receive(payload.commits)
    return transport.unwrap(payload.wrapped) if payload.wrapped else payload.text


def transport(repository: Repository, settings: Cluster, *names: str, mirror: str | None = None) -> Transport:
    """The transport for the refs of a coordinator's checkout, or of one of its cycles."""
    return Transport(repository, settings.remote, "/".join((CLUSTER_REFS, *names)), mirror)


def delete_remote_refs(cycle: Cycle, config: Config) -> None:
    """Remove this checkout's refs from the remote, those of runs that were killed included."""
    if not config.cluster or not os.path.exists(cycle.project.record(machine.ID_FILE)):
        return
    ours = transport(cycle.repository, config.cluster, machine.checkout_id(cycle.project))
    # A step may have finished unrecorded, and its worker may not be back.
    delete_refs(ours, cycle.tell, fetch_first=bool(cycle.last and cycle.last.running))


def delete_refs(used: Transport, tell: Callable[[str], None], fetch_first: bool = False) -> None:
    try:
        if used.was_used():
            if fetch_first:
                used.receive_all()
            used.delete_all()
    except GitFailed as failure:
        tell(f"Our refs are still on the remote; the next run removes them. {str(failure).splitlines()[0]}")
