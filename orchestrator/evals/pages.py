"""Fill in the templates of the eval pages."""

from pathlib import Path

from orchestrator.system import pages

_FOLDER = Path(__file__).with_name("templates")
_TEMPLATES = pages.templates(_FOLDER)


def render(page: str, **values: object) -> str:
    """`templates/PAGE.html`, with `PAGE.js` if there is one."""
    script = _FOLDER / f"{page}.js"
    scripts = (pages.CLIENT_SCRIPT, _FOLDER / "shared.js", script) if script.exists() else ()
    return pages.render(_TEMPLATES.get_template(f"{page}.html"), scripts, **values)
