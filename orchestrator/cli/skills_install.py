"""`orchestrate skills add`, `update`, `diff`, `remove` and `search`."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from orchestrator.cli import together
from orchestrator.cli.output import as_json, json_option, say, show_path
from orchestrator.core.text import count, one_line
from orchestrator.skills import sources
from orchestrator.skills.install_dir import InstallDir
from orchestrator.skills.sources import SkillSource
from orchestrator.skills.transaction import InstallOutcome

# Installing needs git, which is slow to import. The benchmarked `validate` shares this module's imports.
if TYPE_CHECKING:
    from orchestrator.skills.install import Installer

_scope_option = click.option(
    "-g", "--global/--project", "user", help="For all your projects, or (default) this one."
)


_FORCE_HELP = "Replace or remove files that were edited or that `add` did not install, keeping a backup."
_shared_options = together(
    _scope_option,
    click.option("--force", is_flag=True, help=_FORCE_HELP),
    click.option("-y", "--yes", is_flag=True, help="Ask nothing; keep whatever would need --force."),
    json_option,
)


def _installer(user: bool, force: bool = False, yes: bool = False, json: bool = False) -> "Installer":
    from orchestrator.skills.install import Installer

    def consent(question: str) -> bool:
        asks = not (yes or json) and sys.stdin.isatty() and sys.stdout.isatty()
        return force or (asks and click.confirm(one_line(question, 1000)))

    return Installer(Path.cwd(), InstallDir.of(Path.cwd(), user), consent)


def _report(installer: "Installer", outcomes: list[InstallOutcome], json: bool) -> int:
    if json:
        as_json([vars(outcome) for outcome in outcomes])
    elif outcomes:
        for outcome in outcomes:
            if outcome.status != "unchanged" or outcome.notes:
                _print_outcome(outcome)
        tally = Counter(outcome.status for outcome in outcomes)
        totals = ", ".join(f"{number:,} {status}" for status, number in tally.items())
        say(f"{show_path(installer.install_dir.folder)}: {totals}.")
        if "outdated" in tally:
            flag = " --global" if installer.install_dir.scope == "user" else ""
            say(f"See the changes with `orchestrate skills diff{flag}`, and run without --check to update.")
        if tally.keys() & {"installed", "updated", "removed"}:
            say("Restart OpenCode to see the change.")
    else:
        lock_path = show_path(installer.install_dir.lock_path)
        say(f"{lock_path} lists no skills. `orchestrate skills add` installs some.")
    return 0 if all(outcome.ok for outcome in outcomes) else 1


def _print_outcome(outcome: InstallOutcome) -> None:
    details = [one_line(", ".join(outcome.changes), 1000)] if outcome.changes else []
    if outcome.scripts and outcome.status in ("installed", "updated"):
        details.append(f"Scripts, none of them run: {', '.join(outcome.scripts)}")
    say(f"{outcome.status:9}  {one_line(outcome.name)}")
    for line in (*details, *outcome.notes):
        say(f"{'':11}{one_line(line, 100_000)}")


@click.command()
@click.argument("source", required=False)
@click.option("-s", "--skill", "names", multiple=True, metavar="NAME", help="Only this; repeatable.")
@click.option("--ref", metavar="REF", help="A branch, tag or commit of a git source.")
@click.option(
    "-l", "--list", "list_only", is_flag=True, help="Show what the source has, and install nothing."
)
@_shared_options
def add(source: str | None, names: tuple[str, ...], ref: str | None, list_only: bool, **options: bool) -> int:
    """Install skills, or restore those in the lock.

    \b
    SOURCE is one of:
      ./folder                       a skill, or a tree of them
      owner/repo[/folder][@skill]    on GitHub
      URL[#ref[@skill]]              any git repository
      skillful[:skill]               the skills bundled with orchestrate
    Without it, the skills in skillful-lock.json are installed at their recorded commits.

    \b
    Example:
      orchestrate skills add owner/repo@skill --global
    """
    installer = _installer(**options)
    if source is None:
        if names or ref or list_only:
            raise click.UsageError("--skill, --ref and --list need a SOURCE.")
        return _report(installer, installer.restore(), options["json"])
    parsed = sources.parse(source, Path.cwd(), ref)
    if list_only:
        _list_source(parsed, names, options["json"])
        return 0
    return _report(installer, installer.add(parsed, names), options["json"])


def _list_source(source: SkillSource, names: tuple[str, ...], json: bool) -> None:
    from orchestrator.skills.install import preview

    previews = preview(source, names)
    if json:
        as_json([vars(skill) for skill in previews])
        return
    for skill in previews:
        say(f"{one_line(skill.name)}\n  {one_line(skill.fault or skill.description, 400)}")
        if skill.scripts:
            say(f"  Scripts: {one_line(', '.join(skill.scripts), 100_000)}")


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--check", is_flag=True, help="Only say which have updates, and exit 1 if any has.")
@_shared_options
def update(names: tuple[str, ...], check: bool, **options: bool) -> int:
    """Bring installed skills up to date with their sources.

    \b
    Examples:
      orchestrate skills update --check
      orchestrate skills update pdf
    """
    installer = _installer(**options)
    return _report(installer, installer.update(names, check_only=check), options["json"])


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--local", is_flag=True, help="Show your own edits since installing instead.")
@_scope_option
@json_option
def diff(names: tuple[str, ...], local: bool, user: bool, json: bool) -> int:
    """Show what an update would change in installed skills.

    \b
    Examples:
      orchestrate skills diff pdf
      orchestrate skills diff --local
    """
    diffs = [each for each in _installer(user).diff(names, local) if each.diff or each.fault]
    if json:
        as_json([vars(each) for each in diffs])
    elif not diffs:
        say("No installed skill has local edits." if local else "An update would change nothing.")
    for each in () if json else diffs:
        if each.fault:
            say(one_line(f"Cannot compare {each.name}. {each.fault}", 1000), err=True)
        say(each.diff, nl=False)
    return 1 if any(each.fault for each in diffs) else 0


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--source", metavar="SOURCE", help="Remove every skill that came from this source.")
@_shared_options
def remove(names: tuple[str, ...], source: str | None, **options: bool) -> int:
    """Remove installed skills, by name or by source.

    \b
    Examples:
      orchestrate skills remove pdf
      orchestrate skills remove --source owner/repo
    """
    if bool(names) == bool(source):
        raise click.UsageError("Give either the names of skills or --source.")
    installer = _installer(**options)
    outcomes = installer.remove(installer.names_from(source) if source else names)
    return _report(installer, outcomes, options["json"])


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="QUERY...")
@click.option("--owner", metavar="NAME", help="Only this GitHub owner's skills.")
@click.option("--limit", type=click.IntRange(1, 100), default=20, help="Default: 20.")
@json_option
def search(words: tuple[str, ...], owner: str | None, limit: int, json: bool) -> None:
    """Search skills.sh for skills to install.

    \b
    Example:
      orchestrate skills search react testing
    """
    from orchestrator.skills import registry  # httpx is slow to import, and `validate` is benchmarked

    listings = registry.search(" ".join(words), limit, owner)
    if json:
        as_json([vars(listing) for listing in listings])
    elif listings:
        labels = [each.address or f"{each.name} (from {each.source}, not a repository)" for each in listings]
        for label, listing in zip(labels, listings, strict=True):
            say(f"{label:{max(map(len, labels))}}  {count(listing.installs, 'install')}")
        say("Install one with: orchestrate skills add OWNER/REPO@SKILL")
    else:
        say("No skills found. Try fewer or more general words.")
