import pytest

from orchestrator.evals import viewer


@pytest.fixture
def viewers(home):
    """Ends those that the test started: its home is its own."""
    yield
    viewer.stop()
