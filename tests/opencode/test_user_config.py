import json

import pytest

from orchestrator.core.errors import Misconfigured
from orchestrator.opencode import user_config


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_instructions_name_files_by_path_or_pattern_and_each_is_given_once(tmp_path, home):
    named = [
        "docs/**/*.md",
        "docs/a.md",
        ".cursor/rules/*",
        "~/mine.md",
        "gone.md",
        "https://example.com/a.md",
    ]
    write(tmp_path, {"opencode.json": json.dumps({"instructions": named})})
    write(
        tmp_path, dict.fromkeys(("docs/a.md", "docs/b/c.md", "docs/d.txt", ".cursor/rules/e", "STYLE.md"), "")
    )
    # OpenCode reads the absolute paths in the user's own config by itself.
    users = json.dumps({"instructions": ["STYLE.md", "~/global.md"]})
    write(home, {".config/opencode/opencode.json": users, "mine.md": "", "global.md": ""})

    in_project = [tmp_path / name for name in ("STYLE.md", "docs/a.md", "docs/b/c.md", ".cursor/rules/e")]
    assert user_config.instruction_files(tmp_path) == [*in_project, home / "mine.md"]


def test_instructions_that_are_no_list_are_refused(tmp_path):
    write(tmp_path, {"opencode.json": '{"instructions": "STYLE.md"}'})
    with pytest.raises(Misconfigured, match="must be a list of paths"):
        user_config.instruction_files(tmp_path)


@pytest.mark.parametrize(
    ("config", "model"),
    [
        ({"agent": {"build": {"model": "p/a"}}}, "p/a"),
        ({"agents": {"build": {"model": "p/a"}, "own": {"model": "p/b"}}, "default_agent": "own"}, "p/b"),
        ({"agent": {"plan": {"model": "p/a"}}, "model": "p/c"}, None),
    ],
)
def test_the_model_of_the_agent_that_the_user_chats_with(config, model):
    assert user_config.default_agent_model(config) == model
