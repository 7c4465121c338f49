"""The demo: what the scripted model says to take one idea to a merged branch."""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from orchestrator.demo.model import PROVIDER, Reply, Request, ScriptedModel, answer, shell, write
from orchestrator.opencode import binary
from orchestrator.system import files
from orchestrator.system.git.command import Git

IDEA = "a CLI that turns Markdown into HTML"
# Until the sample has a `tests` folder, unittest would run any installed package of that name.
VERIFY = f"{shlex.quote(sys.executable)} -E -S -m unittest discover -s tests"
_TRY = f"echo '*<b>*' | {shlex.quote(sys.executable)} -E -S -m mdhtml"
_PROJECT = Path(__file__).with_name("project")
_FILES = {
    "1": ("mdhtml/inline.py", "tests/test_inline.py"),
    "2": ("mdhtml/blocks.py", "tests/test_blocks.py"),
    "3": ("mdhtml/page.py", "tests/test_page.py"),
    "4": ("mdhtml/__main__.py", "tests/test_main.py"),
}
# Task 1 first forgets to escape, which its test catches. Task 2 mishandles CRLF, which only the review
# catches. The small model fails to fix that in three rounds, so the large one takes over.
_PLANTED_BUGS = {"1": ("escape(text, quote=False)", "text"), "2": ("text.splitlines()", 'text.split("\\n")')}
_CRLF = {
    "severity": "important",
    "title": "Windows line ends merge paragraphs",
    "detail": "blocks.py splits on \\n alone, so a blank CRLF line is not blank and two paragraphs become one.",
}


def script(request: Request, pace: float = 0.3) -> Reply:
    """`pace` is the seconds that each turn takes."""
    match request.role:
        case "triage" if not request.round:
            return _question(
                pace,
                "Which language should it be in?",
                "The folder is empty.",
                "Python, with no dependencies",
            )
        case "triage":
            summary = "A command that reads Markdown and prints HTML."
            return answer(
                pace, title="Markdown to HTML", summary=summary, tech_stack="Python", keywords=["python"]
            )
        case "grill" if not request.round:
            why = "R1 is silent on it, and passing it through would let a document run scripts."
            return _question(pace, "What becomes of raw HTML in the input?", why, "Escape it")
        case "grill":
            return answer(pace, questions=[])
        case "spec-writer":
            spec = _text("spec.md")
            spec = spec if request.round else spec.replace(", and raw HTML is escaped", "")
            return writes_document(
                request, spec, pace, architecture="Three pure functions behind a thin command."
            )
        case "planner":
            return writes_document(request, _text("plan.md").replace("VERIFY", VERIFY), pace)
        case "implementer":
            return _implement(request, pace)
        case "tester" if not request.turn:
            return Reply(calls=[shell(_TRY)], seconds=pace)
        case "tester":
            result = "pass" if "<em>&lt;b&gt;</em>" in request.results[0] else "fail"
            tried = [{"requirement": name, "command": _TRY, "result": result} for name in ("R1", "R4")]
            return answer(pace, spec="pass", findings=[], tried=tried)
        case "reviewer" if request.task == "2" and request.round < 4:
            return answer(pace, spec="pass", findings=[_CRLF])
    return answer(pace, spec="pass", findings=[])


def writes_document(request: Request, text: str, pace: float = 0.0, **reply: str) -> Reply:
    """The two turns of an agent that is asked for a document: it writes the file, and then replies."""
    if request.turn:
        return answer(pace, **reply)
    return Reply(calls=[write(request.file_to_write, text)], seconds=pace)


@contextmanager
def staged(folder: Path) -> Iterator[None]:
    """Work in `folder`, with an OpenCode and a git that see none of the user's own settings."""
    # These may have to be fetched, and the network is out of reach from here on.
    binary.find()
    binary.ripgrep()
    with ScriptedModel(script) as model, tempfile.TemporaryDirectory() as home, chdir(folder):
        for name in [name for name in os.environ if name.startswith("OPENCODE_")]:
            del os.environ[name]
        os.environ.update({f"XDG_{kind}_HOME": f"{home}/{kind.lower()}" for kind in ("CONFIG", "STATE")})
        # Sessions stay with the sample, so that `log` can open them.
        os.environ["XDG_DATA_HOME"] = str(folder / ".skillful/data")
        os.environ.update(model.environment(), GIT_CONFIG_GLOBAL=os.devnull)
        Git(folder)("init", "--quiet", "--initial-branch=main")
        config = {
            "models": {"ladder": [f"{PROVIDER}/small", f"{PROVIDER}/large"]},
            "setup": "none",
            "verify": VERIFY,  # detection would choose pytest, which the user may not have
            "search_skills": False,
        }
        files.write_text(folder / ".skillful/config.yaml", json.dumps(config, indent=2) + "\n")
        yield


def _implement(request: Request, pace: float) -> Reply:
    if request.turn:
        return answer(pace, status="done", summary=f"Wrote {' and '.join(_FILES[request.task])}.")
    code, test = _FILES[request.task]
    text = _text(code)
    if (request.task, request.round) == ("1", 0) or (request.task == "2" and request.model == "small"):
        text = text.replace(*_PLANTED_BUGS[request.task])
    return Reply(calls=[write(code, text), write(test, _text(test))], seconds=pace)


def _question(pace: float, text: str, reasoning: str, recommended: str) -> Reply:
    return answer(pace, questions=[{"text": text, "reasoning": reasoning, "recommended": recommended}])


def _text(path: str) -> str:
    return files.read_text(_PROJECT / f"{path}.txt")
