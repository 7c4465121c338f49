"""A group of commands that imports only the one that is run, so that `--help` and tab completion are quick."""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class LazyGroup(click.Group):
    """A click group whose `table` gives, for each name, the `module:function` in this package and a summary."""

    def __init__(self, table: Mapping[str, tuple[str, str]], **settings: Any) -> None:
        # click looks at these stand-ins only to suggest a name for a mistyped one.
        super().__init__(commands=[click.Command(name) for name in table], **settings)
        self.table = table

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.table)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.table:
            return None
        module, function = self.table[cmd_name][0].split(":")
        command: click.Command = getattr(importlib.import_module(f"orchestrator.cli.{module}"), function)
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem  # click itself loads this only for completion

        names = (name for name in self.table if name.startswith(incomplete))
        commands = [CompletionItem(name, help=self.table[name][1]) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in self.table.items()])
