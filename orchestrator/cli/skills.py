"""`orchestrate skills`, and its commands that read, check, match and create skills."""

import os
import shlex
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from orchestrator.cli.output import as_json, json_option, say, show_path
from orchestrator.cli.skills_install import add, diff, remove, search, update
from orchestrator.core.errors import OrchestrateError, Refused
from orchestrator.core.text import count, one_line
from orchestrator.skills import embedding_model, repair, scaffold, validation
from orchestrator.skills.catalog import Catalog
from orchestrator.skills.install_dir import InstallDir
from orchestrator.skills.lockfile import LockFile
from orchestrator.skills.matching import SUGGESTION_LIMIT, Matcher, MatchReason
from orchestrator.skills.skill import RUN_SECONDS, Skill
from orchestrator.skills.validation import ValidationReport

_agent_option = click.option("--agent", metavar="NAME", help="Apply this OpenCode agent's permissions too.")


@click.group(commands=[add, update, diff, remove, search])
def skills() -> None:
    """Validate, find, install and match skills.

    \b
    Examples:
      orchestrate skills list
      orchestrate skills add owner/repo@skill
      orchestrate skills validate .opencode/skills --fix
      orchestrate skills match "why is this query slow?"
    """


def _catalog(agent: str | None) -> Catalog:
    return Catalog.discover(Path.cwd(), agent)


def _summary(catalog: Catalog, skill: Skill) -> dict[str, Any]:
    return {
        "name": skill.name,
        "description": skill.description,
        "scope": skill.scope,
        "path": skill.path,
        "address": catalog.address(skill) or skill.folder,
        "shadowed": catalog.copies_of(skill.name)[0] is not skill,
        "permission": catalog.permission(skill),
    }


@skills.command("list")
@_agent_option
@json_option
def list_(agent: str | None, json: bool) -> None:
    """List the skills that apply here, with their sources and local edits.

    \b
    Example:
      orchestrate skills list
    """
    catalog = _catalog(agent)
    permitted = [skill for skill in catalog.copies if catalog.permission(skill) != "deny"]
    origins = _origins(permitted)
    rows = [
        {**_summary(catalog, skill), "source": None, "edited": None, **origins.get(skill.folder, {})}
        for skill in sorted(permitted, key=lambda skill: skill.name)
    ]
    if json:
        as_json(rows)
    elif rows:
        _print_table(rows)
    else:
        say("No skills apply here. `orchestrate skills add SOURCE` installs some.")
    if denied := len(catalog.copies) - len(permitted):
        say(f"Not shown: {count(denied, 'skill')} that your OpenCode configuration denies.", err=True)
    for broken in catalog.broken:
        say(f"Not loaded: {one_line(str(broken), 1000)}", err=True)


def _origins(found: list[Skill]) -> dict[Path, dict[str, object]]:
    """The source of each skill that `add` installed, and whether it has been edited, by its folder."""
    origins: dict[Path, dict[str, object]] = {}
    folders = {skill.folder for skill in found}
    for install_dir in (InstallDir.of(Path.cwd(), user) for user in (True, False)):
        try:
            entries = LockFile(install_dir.lock_path).entries
        except OrchestrateError as error:
            say(f"Some sources are not shown. {error}", err=True)
            continue
        for key, entry in entries.items():
            if (folder := install_dir.skill_folder(key)) in folders:
                source = entry.source.label
                origins[folder] = {"source": source, "edited": install_dir.has_local_edits(key, entry)}
    return origins


def _print_table(rows: list[dict[str, Any]]) -> None:
    sources = [show_path(row["source"] or "", "./") + (" (edited)" if row["edited"] else "") for row in rows]
    name_width = min(40, max(len(row["name"]) for row in rows))
    source_width = min(40, max(map(len, sources)))
    columns = shutil.get_terminal_size((160, 0)).columns
    for row, source in zip(rows, sources, strict=True):
        start = f"{one_line(row['name']):{name_width}}  {row['scope']:7}  "
        if source_width:
            start += f"{source:{source_width}}  "
        if row["shadowed"]:
            say(f"{start}(shadowed; use {show_path(row['address'])})")
        else:
            say(start + one_line(row["description"], max(40, columns - len(start))))


@skills.command()
@click.argument("name")
@_agent_option
@json_option
def show(name: str, agent: str | None, json: bool) -> None:
    """Show a skill's instructions and files.

    NAME may have a prefix: project:, user:, skillful:, or the skill's metadata namespace.

    \b
    Example:
      orchestrate skills show user:pdf
    """
    catalog = _catalog(agent)
    skill = catalog.find(name)
    files, scripts = skill.files(), skill.scripts()
    if json:
        as_json({**_summary(catalog, skill), "files": files, "scripts": scripts, "body": skill.body()})
        return
    say(f"{one_line(skill.name)} ({skill.scope})\n{one_line(skill.description, 2000)}\n")
    others = [show_path(copy.folder) for copy in catalog.copies_of(skill.name) if copy is not skill]
    facts = {"Folder": [show_path(skill.folder)], "Other copies": others, "Files": files, "Scripts": scripts}
    for label, values in facts.items():
        if values:
            say(f"{label}: {', '.join(one_line(value, 1000) for value in values)}")
    say(f"\n{skill.body()}")


@skills.command()
@click.argument("name")
@click.argument("file", default="SKILL.md")
@_agent_option
def read(name: str, file: str, agent: str | None) -> None:
    """Print a text file from a skill's folder.

    \b
    Example:
      orchestrate skills read security references/auth.md
    """
    say(_catalog(agent).find(name).read(file), nl=False)


@skills.command(context_settings={"allow_interspersed_args": False})
@click.argument("name")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Default: 120.")
@_agent_option
def run(name: str, script: str, arguments: tuple[str, ...], timeout: float | None, agent: str | None) -> int:
    """Run one of a skill's scripts, in the skill's folder.

    Options go before NAME: all that follows SCRIPT is the script's. The exit code is the script's too.

    \b
    Example:
      orchestrate skills run pdf scripts/split.py report.pdf
    """
    seconds = timeout or RUN_SECONDS
    arguments = arguments[1:] if arguments[:1] == ("--",) else arguments
    finished = _catalog(agent).find(name).run(script, arguments, seconds)
    say(finished.output, nl=False)
    if finished.timed_out:
        raise Refused(f"{script} was stopped at the time limit of {seconds:g} s. Allow more with --timeout.")
    return finished.code


@skills.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--strict", is_flag=True, help="Make breaking the Agent Skills spec an error.")
@click.option("--fix", is_flag=True, help="First make the repairs that can be made in only one way.")
@json_option
def validate(paths: tuple[str, ...], strict: bool, fix: bool, json: bool) -> int:
    """Check that skills load in OpenCode and meet the spec.

    Each PATH is a SKILL.md, a skill's folder or a whole tree; the default is this folder.

    \b
    Example:
      orchestrate skills validate --strict .opencode/skills
    """
    paths = paths or (".",)
    fixed = {path: repair.fix(path) for path in validation.skill_files(paths)} if fix else {}
    reports = validation.validate(paths, strict)
    if json:
        as_json([_report(report, fixed.get(report.path, [])) for report in reports])
    else:
        lines = []
        for report in reports:
            lines += [f"{show_path(report.path)}: fixed: {done}" for done in fixed.get(report.path, [])]
            lines += [one_line(str(problem), 2000) for problem in report.problems]
        loading, meeting = sum(each.loads for each in reports), sum(each.meets_spec for each in reports)
        totals = (
            f"{count(len(reports), 'skill')}. Loaded by OpenCode: {loading:,}. Within the spec: {meeting:,}."
        )
        say("\n".join([*lines, totals]))
    return 0 if all(report.passes for report in reports) else 1


def _report(report: ValidationReport, fixed: list[str]) -> dict[str, Any]:
    return {
        "path": report.path,
        "name": report.name,
        "description": report.description,
        "loads": report.loads,
        "meets_spec": report.meets_spec,
        "problems": [vars(problem) for problem in report.problems],
        "fixed": fixed,
    }


@skills.command()
@click.argument("queries", nargs=-1, required=True, metavar="QUERY...")
@click.option("--limit", type=click.IntRange(1), default=10, help="How many skills to rank. Default: 10.")
@click.option("--keywords", is_flag=True, help="Do not fetch or use the embedding model.")
@_agent_option
@json_option
def match(queries: tuple[str, ...], limit: int, keywords: bool, agent: str | None, json: bool) -> None:
    """Rank skills for a request, suggest any that fit, and say why.

    Put each QUERY in quotes. A suggestion needs a fit of 1 or more, or a phrase that the skill quotes.
    With the `semantic` extra, the first use downloads a 24 MB model.

    \b
    Example:
      orchestrate skills match "why is this test flaky?"
    """
    found = _catalog(agent).skills
    must_download = not keywords and embedding_model.runtime_installed() and not embedding_model.downloaded()
    if found and must_download and sys.stderr.isatty():
        say(f"Downloading {embedding_model.REPOSITORY}, once. Use --keywords to skip that.", err=True)
    matcher = Matcher(found, semantic=not keywords)
    matcher.wait()
    if matcher.fallback_reason:
        say(f"Matching by keywords only. {matcher.fallback_reason}", err=True)
    matches = [(query, matcher.match(query, limit, explain=True)) for query in queries]
    if json:
        as_json([{"query": query, **asdict(result)} for query, result in matches])
        return
    for query, result in matches:
        say(one_line(query))
        say(f"  suggested: {one_line(', '.join(result.suggested), 1000) or 'none'}")
        say(f"  ranked:    {one_line(', '.join(result.ranked), 5000) or 'none'}")
        for place, reason in enumerate(result.reasons):
            if place < SUGGESTION_LIMIT or reason.name in result.suggested:
                say(f"  {one_line(reason.name)}: {one_line(_describe_reason(reason), 1000)}")


def _describe_reason(reason: MatchReason) -> str:
    parts = [f"fit {reason.fit:.2f}"]
    if reason.phrase:
        parts.append(f'its description quotes "{reason.phrase}"')
    if reason.words:
        parts.append(f"shares the words {', '.join(reason.words)}")
    if reason.similarity is not None:
        parts.append(f"similarity of meaning {reason.similarity:.2f}")
    return "; ".join(parts)


@skills.command()
@click.argument("name")
@click.option("-d", "--description", help="What it does, and when to use it.")
@click.option("-g", "--global", "user", is_flag=True, help="Make it for all your projects.")
def new(name: str, description: str | None, user: bool) -> None:
    """Start a skill, where OpenCode will find it.

    A NAME with a slash, such as ./my-skill, is the path of the folder to make.

    \b
    Example:
      orchestrate skills new release-notes
    """
    if not name.strip("."):
        raise click.BadParameter("give a name, such as my-skill.", param_hint="NAME")
    install_dir = InstallDir.of(Path.cwd(), user)
    folder = Path(os.path.abspath(name)) if "/" in name else install_dir.folder / name
    path = scaffold.create(folder, description)
    command = f"orchestrate skills validate {shlex.quote(show_path(folder))}"
    say(f"Created {show_path(path)}. Edit it, then run: {command}")
