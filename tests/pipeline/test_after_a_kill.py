"""Moments that random kills reach too seldom to rely on."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from orchestrator.agents.models import ModelCatalog
from orchestrator.core import events
from orchestrator.core.config import Models
from orchestrator.core.errors import ServerError
from orchestrator.pipeline.cycle import Cycle
from orchestrator.pipeline.record import CycleRecord
from tests.views.journals import Recorded, task


def test_our_own_handoff_is_not_taken_for_anothers_while_it_lags_behind_the_journal(tmp_path):
    run = Recorded(tmp_path, [task("1")])
    Cycle(run.project, print).restore_handoff(quietly=True)
    run.journal.append([("c", events.Closed(how="keep"))])
    assert CycleRecord(run.project).status().condition == "closed"

    Path(run.project.record("handoff.md")).unlink()
    with run.running():
        assert CycleRecord(run.project).status().condition == "closed"
    assert CycleRecord(run.project).status().condition == "foreign"


@pytest.mark.parametrize("dies", [True, False])
def test_a_question_about_models_is_asked_again_as_long_as_the_server_has_died(tmp_path, dies):
    server = SimpleNamespace(starts=0, client=lambda: server.starts, use_whole_catalog=lambda: False)

    def question(client):
        if client < 2:
            server.starts += dies
            raise ServerError("No answer.")
        return "Answer"

    catalog = ModelCatalog(server, Models(), tmp_path, "agent", print)
    if dies:
        assert catalog._query(question) == "Answer"
    else:
        with pytest.raises(ServerError, match="itself starts"):
            catalog._query(question)
