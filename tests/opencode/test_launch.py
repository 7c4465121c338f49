import json

from orchestrator.opencode import binary, launch

AGENT = """\
---
temperature: .5
steps: 12
hidden: false
options: {budget: 1e3, since: 2025-01-31, stop: [1, end]}
---
Be brief.
"""


def test_a_projects_agent_keeps_its_numbers(tmp_path, home, monkeypatch):
    monkeypatch.setattr(binary, "ripgrep", lambda: tmp_path / "rg")
    (folder := tmp_path / ".opencode/agents").mkdir(parents=True)
    (folder / "terse.md").write_text(AGENT)
    settings = launch.Launch(tmp_path, {}, tmp_path / "shell", tmp_path / "db", project_agents=True)

    variables = launch.environment(binary.Binary(tmp_path, "1.19.5"), settings, tmp_path / "private", None)

    assert json.loads(variables["OPENCODE_CONFIG_CONTENT"])["agent"]["terse"] == {
        "temperature": 0.5,
        "steps": 12,
        "hidden": False,
        "options": {"budget": 1000, "since": "2025-01-31", "stop": [1, "end"]},
        "prompt": "Be brief.",
    }
