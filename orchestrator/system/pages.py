"""Pages that stand alone: no other file, no other site, and no script but their own."""

import base64
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

CLIENT_SCRIPT = Path(__file__).with_name("page_client.js")
"""What a page needs in order to talk to `page_server`."""


def templates(folder: Path, finalize: Callable[[object], object] | None = None) -> jinja2.Environment:
    """`finalize` is applied to each value that a template shows, before it is escaped."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=finalize,
        optimized=False,  # folding constants takes longer than it saves in one rendering
    )


def render(template: jinja2.Template, scripts: Sequence[Path], **values: object) -> str:
    """The template is also given `script`, and a content security `policy` that lets only that script run."""
    script = "\n".join(path.read_text("utf-8") for path in scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    return template.render(values, script=Markup(script), policy=policy)
