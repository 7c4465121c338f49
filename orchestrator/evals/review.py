"""The page on which a person reads an iteration's outputs and leaves feedback."""

import base64
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from orchestrator.core.errors import Refused
from orchestrator.core.text import clip
from orchestrator.evals import benchmark, documents, pages, workspace
from orchestrator.evals.documents import Record, Versioned
from orchestrator.evals.jobs import as_text
from orchestrator.evals.workspace import Iteration, StoredRun
from orchestrator.skills import bundle
from orchestrator.system import files, locks
from orchestrator.system.page_server import PageResponse, Routes, parse_request

FILE_BYTES = 5 * files.MEGABYTE
PAGE_BYTES = 50 * files.MEGABYTE
_TEXT_CHARACTERS = 200_000
# Never SVG, which is a document that can hold a script.
_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}


class RunFeedback(Record):
    """What the user wrote about one run."""

    model_config = ConfigDict(extra="allow")

    run_id: str
    feedback: str
    timestamp: str = Field(default_factory=documents.now)


class Feedback(Versioned):
    """The whole of `feedback.json`."""

    model_config = ConfigDict(extra="allow")

    reviews: list[RunFeedback] = Field(default_factory=list)
    status: Literal["in_progress", "complete"] = "in_progress"


class ReviewSource(Record):
    """The absolute paths that a review page is made from."""

    folder: Path
    """The iteration's."""
    skill_name: str | None = None
    previous: Path | None = None
    benchmark: Path | None = None


@dataclass(frozen=True)
class ShownFile:
    """An output file, as the page shows it."""

    name: str
    text: str | None = None
    address: str | None = None
    """Its content, as a `data:` address."""
    remark: str = ""


def prepare(
    folder: Path,
    skill_name: str | None,
    previous: Path | None,
    benchmark_path: Path | None,
    allow_partial: bool,
) -> ReviewSource:
    """Make the benchmark if there is none. Read all the page's files, so that a damaged one is refused now."""
    iteration = workspace.read(folder)
    if not allow_partial and (unpaired := iteration.unpaired()):
        listed = "".join(f"\n  {each}" for each in unpaired)
        raise Refused(
            f"Some runs have nothing to be compared with:{listed}\nAdd them, or pass --allow-partial."
        )
    path = benchmark_path or iteration.folder / benchmark.FILE_NAME
    if benchmark_path or path.exists():
        benchmark.read(path)
    elif any(run.grading for each in iteration.evals for run in each.runs):
        benchmark.write(benchmark.compute(iteration, skill_name), path)
    previous = workspace.read(previous).folder if previous else iteration.previous()
    feedback(iteration.folder)
    if previous:
        workspace.read(previous)
        feedback(previous)
    return ReviewSource(
        folder=iteration.folder,
        skill_name=skill_name,
        previous=previous,
        benchmark=path.absolute() if path.exists() else None,
    )


def page(review: ReviewSource, served: bool) -> str:
    iteration = workspace.read(review.folder)
    earlier = workspace.read(review.previous) if review.previous else Iteration(review.folder, [])
    saved = feedback(review.folder)
    return pages.render(
        "review",
        name=review.skill_name or iteration.skill_name,
        iteration=iteration,
        earlier={
            (str(each.id), run.configuration, run.number): run for each in earlier.evals for run in each.runs
        },
        overview=benchmark.read(review.benchmark) if review.benchmark else None,
        unpaired=iteration.unpaired(),
        saved=_by_run(saved),
        complete=saved.status == "complete",
        said_before=_by_run(feedback(review.previous)) if review.previous else {},
        reader=_Reader(),
        served=served,
    )


def routes(review: ReviewSource) -> Routes:
    def get_feedback(_: bytes) -> PageResponse:
        return PageResponse(documents.dumps(feedback(review.folder)), "application/json")

    def post_feedback(body: bytes) -> PageResponse:
        save(review.folder, parse_request(body, Feedback))
        return get_feedback(b"")

    return {
        "GET /": lambda _: PageResponse(page(review, served=True)),
        "GET /api/feedback": get_feedback,
        "POST /api/feedback": post_feedback,
    }


def feedback(folder: Path) -> Feedback:
    path = folder / "feedback.json"
    if path.is_symlink():
        raise Refused(f"{path} is a link, and saving would change another file. Replace it with a copy.")
    return documents.read(path, Feedback, "Correct it, or move it aside.") if path.exists() else Feedback()


def save(folder: Path, sent: Feedback) -> None:
    """Remarks on other runs stay, so that two open pages don't undo each other."""
    with locks.exclusive(folder / ".lock"):
        old = feedback(folder)
        reviews = list({each.run_id: each for each in (*old.reviews, *sent.reviews)}.values())
        documents.write(
            folder / "feedback.json", old.model_copy(update={"reviews": reviews, "status": sent.status})
        )


def _by_run(found: Feedback) -> dict[str, str]:
    return {each.run_id: each.feedback for each in found.reviews}


class _Reader:
    """Reads files for one page, until the page is full."""

    def __init__(self) -> None:
        self._room = PAGE_BYTES

    def outputs(self, run: StoredRun) -> list[ShownFile]:
        folder = run.folder / "outputs"
        entries = bundle.entries(folder) if folder.is_dir() and not folder.is_symlink() else []
        entries.sort(key=lambda entry: entry.name != "response.md")
        return [self._shown(Path(entry.path), entry.name) for entry in entries]

    def transcript(self, run: StoredRun) -> ShownFile | None:
        path = run.folder / "transcript.md"
        return self._shown(path, path.name) if path.exists() else None

    def _shown(self, path: Path, name: str) -> ShownFile:
        name = os.fsencode(name).decode(errors="replace")
        if path.is_symlink() or not path.is_file():
            return ShownFile(name, remark="Not shown: it is a link or a special file.")
        if (size := path.stat().st_size) > min(FILE_BYTES, self._room):
            return ShownFile(
                name, remark=f"Too large to show here ({size:,} bytes): open it in the workspace."
            )
        self._room -= size
        content = path.read_bytes()
        image = _IMAGES.get(path.suffix.lower())
        if not image and (text := as_text(content)) is not None:
            return ShownFile(name, text=clip(text, _TEXT_CHARACTERS))
        kind = f"image/{image}" if image else "application/octet-stream"
        return ShownFile(name, address=f"data:{kind};base64,{base64.b64encode(content).decode()}")
