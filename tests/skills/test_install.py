import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.core.errors import Misconfigured, Refused
from orchestrator.skills import fragments, sources
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.install import Installer, preview
from orchestrator.skills.install_dir import InstallDir


@pytest.fixture
def upstream(tmp_path, home, git, make_skill):
    """A repository that git takes for github.com/acme/yard."""
    folder = tmp_path / "hub/acme/yard"
    make_skill(folder / "skills/garden", files={"scripts/dig.sh": "#!/bin/sh\ntouch ran\n"})
    make_skill(folder / "skills/pond")
    git(folder, "init", "--quiet")
    commit(git, folder)
    git(home, "config", "--global", f"url.file://{tmp_path}/hub/.insteadOf", "https://github.com/")
    return folder


def commit(git, folder):
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message", "Change")
    return git(folder, "rev-parse", "HEAD")


def statuses(outcomes):
    return {outcome.name: outcome.status for outcome in outcomes}


def body(project, name="garden"):
    return Catalog.discover(project).find(name).body()


def agreeing(project):
    return Installer(project, consent=lambda _: True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a/b", ("https://github.com/a/b", None, "", None)),
        ("a/b/c/d@e", ("https://github.com/a/b", None, "c/d", "e")),
        ("gitlab:a/b#v1@e", ("https://gitlab.com/a/b.git", "v1", "", "e")),
        ("https://github.com/a/b/tree/dev/c/d", ("https://github.com/a/b", "dev", "c/d", None)),
        ("https://example.com/g/a/b/-/tree/dev/c", ("https://example.com/g/a/b", "dev", "c", None)),
        ("git@example.com:a/b.git#x/y", ("git@example.com:a/b.git", "x/y", "", None)),
        ("skillful:e", ("skillful", None, "", "e")),
    ],
)
def test_source_spellings(tmp_path, text, expected):
    source = sources.parse(text, tmp_path)
    assert (source.address, source.ref, source.inside, source.skill) == expected


def test_add_shows_scripts_runs_none_and_records_the_commit(project, upstream, git, cli):
    done = cli("skills", "add", "acme/yard@garden", cwd=project)
    assert done.returncode == 0 and "scripts/dig.sh" in done.stdout
    assert os.listdir(project / ".opencode") == ["skills"] and not list(project.parent.rglob("ran"))
    assert Catalog.discover(project).find("garden").scripts() == ["scripts/dig.sh"]
    [entry] = json.loads((project / "skillful-lock.json").read_text())["skills"].values()
    assert (entry["source"], entry["path"]) == ("https://github.com/acme/yard", "skills/garden")
    assert entry["commit"] == git(upstream, "rev-parse", "HEAD")
    assert cli("skills", "remove", "garden", cwd=project).returncode == 0
    assert os.listdir(project) == [".git"]


def test_restore_is_pinned_and_update_moves_on(project, upstream, git, make_skill, cli):
    Installer(project).add("acme/yard")
    make_skill(upstream / "skills/garden", body="Dig deeper.\n")
    commit(git, upstream)
    shutil.rmtree(project / ".opencode")
    lock = (project / "skillful-lock.json").read_bytes()
    assert cli("skills", "add", cwd=project).returncode == 0
    assert (body(project), (project / "skillful-lock.json").read_bytes()) == ("Dig.", lock)
    assert statuses(Installer(project).update()) == {"garden": "updated", "pond": "unchanged"}
    assert body(project) == "Dig deeper."
    shutil.rmtree(upstream)
    assert set(statuses(Installer(project).restore()).values()) == {"unchanged"}
    assert set(statuses(Installer(project).update()).values()) == {"refused"}


@pytest.mark.parametrize("ref", ["v1", "short id"])
def test_a_ref_holds_through_updates(project, upstream, git, make_skill, ref):
    git(upstream, "tag", "--annotate", "v1", "--message", "One")
    ref = ref if ref == "v1" else git(upstream, "rev-parse", "--short", "HEAD")
    make_skill(upstream / "skills/garden", body="Dig deeper.\n")
    commit(git, upstream)
    Installer(project).add(f"file://{upstream}#{ref}@garden")
    assert (statuses(Installer(project).update()), body(project)) == ({"garden": "unchanged"}, "Dig.")


def test_local_edits_need_consent_and_are_backed_up(project, home, tmp_path, make_skill):
    source = make_skill(tmp_path / "garden")
    installer = Installer(project)
    [outcome] = installer.add(str(source))
    (outcome.folder / "mine.md").write_text("Mine")
    make_skill(source, body="New.\n")
    for outcomes in (installer.add(str(source)), installer.update(), installer.remove(["garden"])):
        assert (statuses(outcomes), body(project)) == ({"garden": "kept"}, "Dig.")
    assert (statuses(agreeing(project).update()), body(project)) == ({"garden": "updated"}, "New.")
    assert [path.read_text() for path in home.rglob("mine.md")] == ["Mine"]


def test_two_sources_with_one_name_and_unknown_lock_keys(project, tmp_path, make_skill, cli):
    first, second = (make_skill(tmp_path / each / "garden", body=each) for each in ("first", "second"))
    Installer(project).add(str(first))
    path = project / "skillful-lock.json"
    lock = json.loads(path.read_text())
    lock["team"] = lock["skills"]["garden"]["why"] = "kept"
    path.write_text(json.dumps(lock))
    done = cli("skills", "add", second, "--yes", cwd=project)
    assert (done.returncode, body(project)) == (1, "first") and str(first) in done.stdout
    assert (cli("skills", "add", second, "--force", cwd=project).returncode, body(project)) == (0, "second")
    lock = json.loads(path.read_text())
    assert lock["team"] == lock["skills"]["garden"]["why"] == "kept"


@pytest.mark.parametrize("where", [".opencode/skills", ".agents/skills"])
def test_other_peoples_skills_stay(project, tmp_path, make_skill, where):
    theirs = make_skill(project / where / "garden", body="Theirs.\n")
    assert statuses(Installer(project).add(str(make_skill(tmp_path / "garden")))) == {"garden": "kept"}
    Installer(project).add(str(theirs))
    assert Installer(project).installed() == {} and body(project) == "Theirs."


def test_removing_a_link_leaves_its_target(project, tmp_path, make_skill):
    target = make_skill(tmp_path / "garden")
    (project / ".opencode/skills").mkdir(parents=True)
    (project / ".opencode/skills/garden").symlink_to(target)
    assert statuses(Installer(project).remove(["garden"])) == {"garden": "kept"}
    assert statuses(agreeing(project).remove(["garden"])) == {"garden": "removed"}
    assert (target / "SKILL.md").exists()
    with pytest.raises(Refused, match="not among"):
        agreeing(project).remove([".."])


def test_what_escapes_or_does_not_load_is_refused_and_the_rest_installed(project, tmp_path, make_skill):
    source, secret = tmp_path / "source", make_skill(tmp_path / "secret")
    (make_skill(source / "good", files={"a.md": "A"}) / "b.md").symlink_to(source / "good/a.md")
    (make_skill(source / "leaky") / "key").symlink_to(secret / "SKILL.md")
    (make_skill(source / "looping") / "here").symlink_to(".")
    os.mkfifo(make_skill(source / "piped") / "pipe")
    os.truncate(make_skill(source / "huge", files={"data": ""}) / "data", 200 * 1024 * 1024)
    make_skill(source / "climbing", "../../climbing")
    make_skill(source / "broken", header="hint: [a] [b]\n")
    make_skill(source / "private", header="metadata:\n  internal: true\n")
    (source / "linked").symlink_to(secret)
    refused = ["broken", "climbing", "huge", "leaky", "linked", "looping", "piped"]
    assert [each.name for each in preview(sources.parse(str(source), project)) if each.fault] == refused
    assert statuses(Installer(project).add(str(source))) == {"good": "installed"} | dict.fromkeys(
        refused, "refused"
    )
    assert os.listdir(project / ".opencode/skills") == ["good"]
    assert os.readlink(project / ".opencode/skills/good/b.md") == "a.md"


@pytest.mark.parametrize(
    "change",
    [
        {"source": "--upload-pack=touch ran"},
        {"source": "ext::touch ran"},
        {"commit": "--upload-pack=touch ran"},
    ],
)
def test_a_shared_lock_cannot_run_commands(project, upstream, git, change):
    git(project, "config", "--global", "protocol.ext.allow", "always")
    Installer(project).add("acme/yard@pond")
    shutil.rmtree(project / ".opencode")
    path = project / "skillful-lock.json"
    lock = json.loads(path.read_text())
    lock["skills"]["pond"] |= {key: text.replace("ran", f"{project}/ran") for key, text in change.items()}
    path.write_text(json.dumps(lock))
    assert statuses(Installer(project).restore()) == {"pond": "refused"}
    assert not (project / "ran").exists()


@pytest.mark.parametrize(
    "text",
    [
        "<<<<<<< HEAD",
        "[]",
        '{"version": 2, "skills": {}}',
        '{"version": 1, "skills": {"../x": {"type": "local", "source": ".", "path": ".", "hash": ""}}}',
    ],
)
def test_a_lock_that_we_cannot_read_is_left_alone(project, tmp_path, make_skill, text):
    (project / "skillful-lock.json").write_text(text)
    with pytest.raises(Misconfigured, match="skillful-lock"):
        Installer(project).add(str(make_skill(tmp_path / "garden")))
    assert (project / "skillful-lock.json").read_text() == text and not (project / ".opencode").exists()


def test_a_password_reaches_neither_the_lock_nor_a_message(project, upstream, git):
    git(
        project,
        "config",
        "--global",
        f"url.file://{upstream.parent}/.insteadOf",
        "https://me:pw@example.com/",
    )
    Installer(project).add("https://me:pw@example.com/yard")
    assert "pw@" not in (project / "skillful-lock.json").read_text()
    with pytest.raises(Refused, match=r"Cannot fetch https://example\.com/gone"):
        Installer(project).add("https://me:pw@example.com/gone")


def test_a_path_in_the_project_restores_in_a_clone_unless_it_changed(project, tmp_path, make_skill):
    make_skill(project / "vendor/garden")
    Installer(project).add("./vendor")
    shutil.rmtree(project / ".opencode")
    clone = shutil.copytree(project, tmp_path / "clone")
    make_skill(project / "vendor/garden", body="Changed.\n")
    assert statuses(Installer(clone).restore()) == {"garden": "installed"}
    assert statuses(Installer(project).restore()) == {"garden": "refused"}


def test_the_lock_of_npx_skills_is_restored_from_and_never_written(project, upstream, make_skill):
    entry = {"source": "acme/yard", "sourceType": "github", "computedHash": "0"}
    text = json.dumps({"version": 1, "skills": {"garden": entry, "pond": entry}})
    (project / "skills-lock.json").write_text(text)
    make_skill(project / ".agents/skills/pond")
    assert statuses(Installer(project).restore()) == {"garden": "installed", "pond": "unchanged"}
    assert (project / "skills-lock.json").read_text() == text
    with pytest.raises(Refused, match=r"another tool put it in .*\.agents/skills/pond"):
        Installer(project).remove(["pond"])


def test_fragments_are_resolved_in_every_markdown_file(project, tmp_path, make_skill):
    line = "<!-- include: _shared/rule.md -->\n"
    folder = make_skill(tmp_path / "tree/skills/garden", body=line, files={"more/a.md": line})
    (tmp_path / "tree/_shared").mkdir()
    (tmp_path / "tree/_shared/rule.md").write_text("Water first.\n")
    Installer(project).add(str(folder))
    skill = Catalog.discover(project).find("garden")
    assert (skill.body(), skill.read("more/a.md")) == ("Water first.", "Water first.\n")


def test_bundled_skills_stand_alone_and_are_removed_apart_from_others(project, home, tmp_path, make_skill):
    installer = Installer(project, InstallDir.of(project, user=True))
    installer.add(str(make_skill(tmp_path / "garden")))
    added = statuses(installer.add(sources.BUNDLED))
    catalog = Catalog.discover(project)
    for name in added:
        assert catalog.find(f"user:{name}").body() == catalog.find(f"skillful:{name}").body()
    assert not any(fragments.INCLUDE.search(path.read_text("utf-8")) for path in home.rglob("*.md"))
    removed = installer.remove([*added, "garden", "absent"], only_from=sources.BUNDLED)
    assert statuses(removed) == dict.fromkeys(added, "removed")
    assert os.listdir(home / ".config/opencode/skills") == ["garden"]


def test_a_run_killed_before_it_wrote_the_lock_is_finished_by_the_next(project, tmp_path, make_skill):
    source = str(make_skill(tmp_path / "garden"))
    Installer(project).add(source)
    (project / "skillful-lock.json").unlink()
    make_skill(project / ".opencode/.skillful-aside/new")
    assert statuses(Installer(project).add(source)) == {"garden": "unchanged"}
    assert list(Installer(project).installed()) == ["garden"]
    assert os.listdir(project / ".opencode") == ["skills"]


def test_adds_at_the_same_time_all_reach_the_lock(project, tmp_path, make_skill):
    folders = [make_skill(tmp_path / f"bed-{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda folder: Installer(project).add(str(folder)), folders))
    assert list(Installer(project).installed()) == [folder.name for folder in folders]


def test_list_shows_sources_and_local_edits(project, upstream, make_skill, cli):
    Installer(project).add("acme/yard")
    make_skill(project / ".opencode/skills/shed")
    (project / ".opencode/skills/pond/mine.md").write_text("Mine")
    rows = json.loads(cli("skills", "list", "--json", cwd=project).stdout)
    origins = {row["name"]: (row["source"], row["edited"]) for row in rows if row["scope"] == "project"}
    assert origins == {"garden": ("acme/yard", False), "pond": ("acme/yard", True), "shed": (None, None)}
    assert re.search(r"pond +project +acme/yard \(edited\)", cli("skills", "list", cwd=project).stdout)
    (project / "skillful-lock.json").write_text("<<<<<<<")
    done = cli("skills", "list", cwd=project)
    assert done.returncode == 0 and "pond" in done.stdout and "not valid JSON" in done.stderr


def test_check_and_diff_change_nothing_and_update_prints_only_changes(
    project, upstream, git, make_skill, cli
):
    Installer(project).add("acme/yard")
    assert cli("skills", "update", "--check", cwd=project).returncode == 0
    files = {"new.md": "\x1b[2JNew\n", ".gitattributes": "* -diff\n"}
    make_skill(upstream / "skills/garden", body="Dig deeper.\n", files=files)
    (upstream / "skills/garden/scripts/dig.sh").unlink()
    commit(git, upstream)
    lock = (project / "skillful-lock.json").read_bytes()
    changes = "added .gitattributes, changed SKILL.md, added new.md, removed scripts/dig.sh"

    check, diff = cli("skills", "update", "--check", cwd=project), cli("skills", "diff", cwd=project)
    assert check.returncode == 1 and "outdated   garden" in check.stdout and changes in check.stdout
    assert diff.returncode == 0 and "-Dig.\n+Dig deeper.\n" in diff.stdout and "+New\n" in diff.stdout
    assert (body(project), (project / "skillful-lock.json").read_bytes()) == ("Dig.", lock)

    output = cli("skills", "update", cwd=project).stdout
    assert changes in output and "1 updated, 1 unchanged" in output and "pond" not in output
    assert [each.diff for each in Installer(project).diff()] == ["", ""]


def test_a_local_diff_shows_only_the_users_edits(project, upstream, tmp_path, git, make_skill):
    installer = Installer(project)
    installer.add("acme/yard")
    installer.add(str(make_skill(tmp_path / "shed")))
    for name in ("pond", "shed"):
        make_skill(project / ".opencode/skills" / name, body="Mine.\n")
    for source in (upstream / "skills/pond", tmp_path / "shed"):
        make_skill(source, body="Theirs.\n")
    commit(git, upstream)
    pond, shed = installer.diff(local=True)
    assert "-Dig.\n+Mine.\n" in pond.diff and "the original is gone" in shed.fault
    [outcome] = installer.update(["pond"], check_only=True)
    assert outcome.status == "outdated" and "local edits" in outcome.notes[0]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("acme/yard", ["garden", "pond"]),
        ("https://github.com/acme/yard.git", ["garden", "pond"]),
        ("acme/yard@pond", ["pond"]),
        ("acme/yard/skills/garden", ["garden"]),
        ("./gone/", ["shed"]),
        ("skillful", ["law"]),
    ],
)
def test_skills_are_found_by_their_source(project, upstream, make_skill, source, expected):
    make_skill(project / "gone/shed")
    for each in ("acme/yard", "./gone", "skillful:law"):
        Installer(project).add(each)
    shutil.rmtree(project / "gone")
    assert Installer(project).names_from(source) == expected


def test_removal_by_source_keeps_edits_and_other_skills(project, upstream, cli):
    for each in ("acme/yard", "skillful:law"):
        Installer(project).add(each)
    (project / ".opencode/skills/pond/mine.md").write_text("Mine")
    for near_miss in ("acme/yar", "yard", "acme/yard/skill"):
        with pytest.raises(Refused, match="Its sources are: acme/yard, skillful"):
            Installer(project).names_from(near_miss)
    assert cli("skills", "remove", "--source", "acme/yard", cwd=project).returncode == 1
    assert sorted(os.listdir(project / ".opencode/skills")) == ["law", "pond"]


def test_the_advice_on_removing_a_bundled_skill_works(project):
    with pytest.raises(Refused, match="comes with orchestrate") as refusal:
        Installer(project).remove(["law"])
    (project / "opencode.json").write_text(str(refusal.value).partition("opencode.json: ")[2])
    assert Catalog.discover(project).get("law") is None
