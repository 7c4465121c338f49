"""`orchestrate report`: write the cycle as one page, or serve that page live."""

import gc
import os
import sys
from contextlib import suppress

import click

from orchestrator.chat import consent
from orchestrator.cli.output import say
from orchestrator.core.errors import Misconfigured
from orchestrator.system import files
from orchestrator.system.project import Project, locate


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True),
    metavar="FILE",
    help="Where to write it; - prints it. Default: .skillful/report.html.",
)
@click.option(
    "--serve", is_flag=True, help="Serve it live until Ctrl-C, to comment, answer and approve in it."
)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="With --serve. Default: any free one."
)
@click.option("--no-browser", is_flag=True, help="With --serve: only print the address.")
def report(output: str | None, serve: bool, port: int | None, no_browser: bool) -> None:
    """Write the cycle as one HTML page that needs no network: what was built and checked, and each task's diff.

    \b
    Examples:
      orchestrate report --serve
      orchestrate report --output report.html
    """
    if serve and output:
        raise click.UsageError("--serve writes no file, so it does not go with --output.")
    if not serve and (port is not None or no_browser):
        raise click.UsageError("--port and --no-browser go with --serve.")
    if serve:
        _serve(locate(), port or 0, open_browser=sys.stdout.isatty() and not no_browser)
    else:
        _write(locate(), output)


def _write(project: Project, output: str | None) -> None:
    gc.disable()  # before the imports, since collecting during them is slow and frees little
    from orchestrator.views.history import History
    from orchestrator.views.report.page import render

    page, path = render(History(project)), output or project.cycle_file("report.html")
    gc.freeze()  # Python collects once more as it exits
    if path == "-":
        click.echo(page)
        return
    if os.path.exists(path) and not os.path.isfile(path):
        raise Misconfigured(f"{path} is not a regular file. Name one, or use `--output -` to print the page.")
    try:
        files.write_text(path, page)
    except OSError as error:
        raise Misconfigured(f"Cannot write {path}: {error.strerror}. Give --output another path.") from None
    say(f"Wrote {path}. Open it in a browser.")


def _serve(project: Project, port: int, open_browser: bool) -> None:
    consent.require_human("Approving and commenting in `report --serve`")
    # Writing the page has no need of these, and must be quick.
    import threading

    from orchestrator.system import page_server
    from orchestrator.views.report.server import LiveReport

    routes = LiveReport(project).routes()
    with page_server.PageServer(page_server.listen(port), routes) as server, suppress(KeyboardInterrupt):
        click.echo(
            f"The report is at {server.address}\n"
            "Keep that address to yourself: whoever has it can steer the run.\n"
            "Ctrl-C ends the page, and leaves any run going."
        )
        if open_browser:  # some browsers do not return until they are closed
            threading.Thread(target=page_server.open_in_browser, args=[server.address], daemon=True).start()
        server.serve_forever()
