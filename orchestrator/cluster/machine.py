"""Ids that tell the checkouts of a cluster apart, even those that were copied from one another."""

import hashlib
import os
import socket

from orchestrator.system import files
from orchestrator.system.project import Project

ID_FILE = "cluster-id"


def checkout_id(project: Project) -> str:
    return machine_unique_id(project.record(ID_FILE))


def machine_unique_id(path: str, purpose: str = "") -> str:
    """An id that is kept in the file at `path`. A copy of that file, here or elsewhere, gives another id."""
    if not os.path.exists(path):
        files.write_text(path, os.urandom(16).hex())
    parts = (files.read_text(path), socket.gethostname(), path, purpose)
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:12]
