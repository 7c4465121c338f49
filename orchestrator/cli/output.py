"""Output for the commands that run no cycle. Untrusted text is made safe to print."""

import json
import os
from pathlib import Path

import click

from orchestrator.core.text import one_line, printable

json_option = click.option("--json", is_flag=True, help="Print JSON.")


def say(message: str, err: bool = False, nl: bool = True) -> None:
    click.echo(printable(message), err=err, nl=nl)


def as_json(value: object) -> None:
    click.echo(json.dumps(value, default=str))


def show_path(path: str | Path, relative_prefix: str = "") -> str:
    """Make a path relative if it is below the current folder."""
    shown, here = str(path), os.path.join(os.getcwd(), "")
    if shown.startswith(here):
        shown = relative_prefix + shown.removeprefix(here)
    return one_line(shown, 4096)
