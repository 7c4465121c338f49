import json

import pytest

from orchestrator.chat import plugins
from orchestrator.chat.install import PluginFiles


def tree(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize("scope", ["--global", "--project"])
def test_install_twice_then_uninstall_leaves_what_was_there(cli, home, tmp_path, scope):
    base = home / ".config/opencode" if scope == "--global" else tmp_path / ".opencode"
    (base / "plugins").mkdir(parents=True)
    (base / "plugins/mine.js").write_text("export default {}\n")
    (base / "opencode.jsonc").write_text("// mine\n{}\n")
    before = tree(base)
    assert cli("install", scope, "--skill-tools").returncode == 0
    installed = tree(base)
    assert b"include:" not in installed["skills/using-skillful/SKILL.md"]
    assert b"import " not in installed["plugins/orchestrate.js"]
    assert cli("install", scope).stdout.count("unchanged") == 2 and tree(base) == installed
    assert [path.name for path in tmp_path.iterdir()] in ([], [".opencode"])
    assert cli("uninstall", scope).returncode == 0
    assert tree(base) == before
    assert "Nothing was installed" in cli("uninstall", scope).stdout


def test_the_users_edits_survive_uninstall(tmp_path):
    installation = PluginFiles(tmp_path, user=False)
    list(installation.install())
    skill = tmp_path / ".opencode/skills/using-skillful/SKILL.md"
    for path in (installation.plugin, skill):
        path.write_text(path.read_text() + "// my edit\n")
    list(installation.uninstall())
    (kept,) = installation.plugin.parent.iterdir()
    assert kept.suffix != ".js" and "my edit" in kept.read_text() and "my edit" in skill.read_text()


def test_files_that_install_did_not_write_are_left_alone(cli, tmp_path):
    cli("skills", "add", "skillful:using-skillful")
    before = tree(tmp_path)
    cli("install", "--project")
    assert "--project" in cli("uninstall").stdout
    cli("uninstall", "--project")
    assert tree(tmp_path) == before
    (tmp_path / ".opencode/plugins").mkdir()
    (tmp_path / ".opencode/plugins/orchestrate.js").write_text("// another tool's\n")
    before = tree(tmp_path)
    refused = cli("install", "--project")
    cli("uninstall", "--project")
    assert refused.returncode == 1 and "Rename it" in refused.stderr and tree(tmp_path) == before


def test_clashing_plugins_are_named(cli, home, tmp_path):
    (home / ".config/opencode/plugin").mkdir(parents=True)
    (home / ".config/opencode/plugin/superpowers.js").touch()
    (home / ".config/opencode/opencode.json").write_text("{broken")
    named = ["@someone/skillful@1.0.2", ["opencode-agent-skills", {}], "file:///skillful/login.js"]
    (tmp_path / "opencode.json").write_text(json.dumps({"plugin": [*named, "opencode-skill-creator"]}))
    warned = list(plugins.clash_warnings(tmp_path, eval_tools=False))
    expected = ["not valid JSON", "@someone/skillful", "opencode-agent-skills", "superpowers.js"]
    assert all(words in warning for words, warning in zip(expected, warned, strict=True))
    (home / ".config/opencode/opencode.json").unlink()
    done = cli("install", "--eval-tools")
    assert done.returncode == 0 and "Warning: The plugin opencode-skill-creator" in done.stdout
