import sqlite3
import time

from orchestrator.system import locks
from orchestrator.system.journal import Journal
from orchestrator.system.threads import in_background


def test_a_new_journal_waits_for_another_command_that_is_creating_it(tmp_path):
    path = tmp_path / "journal.db"
    other = sqlite3.connect(path, isolation_level=None)
    with locks.exclusive(tmp_path / "journal.db-migration"):
        other.execute("BEGIN IMMEDIATE")  # the lock that changing the journal mode begins with
        writing = in_background(lambda: Journal(path).add_message("key", "sent", "Text"))
        time.sleep(0.1)
        other.close()
    writing.result()
    assert Journal(path).messages("key") == [("sent", "Text")]
