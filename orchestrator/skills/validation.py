"""Check skills. Whether OpenCode loads one and whether it meets the spec are separate questions."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal

from orchestrator.core.errors import Refused
from orchestrator.core.text import count, one_line
from orchestrator.opencode import frontmatter
from orchestrator.opencode.frontmatter import FILE_NAME, Defect, SkillDocument, SkillLoadError
from orchestrator.skills import bundle, fragments, markdown, scan, spec
from orchestrator.system.files import is_inside

SHORT_DESCRIPTION = 20
BODY_LINES = 500
BODY_TOKENS = 5000
_INCLUDES_CHECKED = 100

Kind = Literal["load", "spec", "advice"]


@dataclass(frozen=True)
class ValidationProblem:
    """One error or warning, with its file and line."""

    severity: Literal["error", "warning"]
    kind: Kind
    file: str
    line: int
    message: str
    """The cause, then the remedy."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


@dataclass
class ValidationReport:
    """The problems found in one skill."""

    path: str
    strict: bool = False
    name: str | None = None
    description: str | None = None
    name_line: int = 1
    problems: list[ValidationProblem] = field(default_factory=list)

    @property
    def loads(self) -> bool:
        return all(problem.kind != "load" for problem in self.problems)

    @property
    def meets_spec(self) -> bool:
        return all(problem.kind == "advice" for problem in self.problems)

    @property
    def passes(self) -> bool:
        return all(problem.severity != "error" for problem in self.problems)

    def add(self, kind: Kind, defect: Defect, file: str | None = None) -> None:
        fatal = kind == "load" or (kind == "spec" and self.strict)
        message = one_line(defect.message, 1000)
        self.problems.append(
            ValidationProblem("error" if fatal else "warning", kind, file or self.path, defect.line, message)
        )


def validate(paths: Iterable[str | os.PathLike[str]], strict: bool = False) -> list[ValidationReport]:
    """One report for each skill at or below `paths`. Under `strict`, breaking the spec is an error."""
    reports = [check(path, strict) for path in skill_files(paths)]
    named: dict[str | None, list[ValidationReport]] = {}
    for report in reports:
        named.setdefault(report.name, []).append(report)
    for report in reports:
        other = next((each for each in named[report.name] if each is not report), None)
        if other and report.name is not None:
            where = f"{one_line(report.name)} is also in {other.path}"
            cause = f"Duplicate name: {where}, and OpenCode picks one at random."
            report.add("advice", Defect(report.name_line, cause, "Rename or remove one."))
    return reports


def skill_files(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """List each SKILL.md once. A path may be a SKILL.md, a skill's folder or a tree of skills."""
    found: dict[object, str] = {}
    for path in [os.fspath(path) for path in paths]:
        if not os.path.lexists(path):
            raise Refused(f"{path} does not exist. Give a SKILL.md, or a folder with skills in it.")
        scanner = scan.SkillScanner()
        files = [*scanner.find(path), *scanner.miscased] if os.path.isdir(path) else [path]
        if not files:
            raise Refused(f"There is no {FILE_NAME} in or below {path}. `orchestrate skills new` makes one.")
        for file in sorted(files):
            found.setdefault((scan.identity(os.path.dirname(file) or "."), os.path.basename(file)), file)
    return list(found.values())


def check(path: str, strict: bool = False) -> ValidationReport:
    """Validate one SKILL.md and the folder that it is in."""
    report = ValidationReport(path, strict)
    if os.path.basename(path) != FILE_NAME:
        report.add("load", Defect(1, f"OpenCode loads only files named exactly {FILE_NAME}.", "Rename it."))
        return report
    try:
        data = frontmatter.read_bytes(path)
        text = frontmatter.decode(data)
        document = frontmatter.parse(text)
    except SkillLoadError as error:
        report.add("load", error.defect)
        return report
    report.name, report.description = document.name, document.description
    report.name_line = document.line_of("name")
    folder = os.path.dirname(path) or "."
    for defect in spec.defects(document, os.path.basename(os.path.abspath(folder))):
        report.add("spec", defect)
    for defect in (*_text(text, data), *_description(document), *_body(document, folder)):
        report.add("advice", defect)
    _check_files(report, folder)
    return report


def _text(text: str, data: bytes) -> Iterator[Defect]:
    if text.startswith(frontmatter.BOM):
        yield Defect(1, "The file begins with a byte order mark, which some tools refuse.", "Remove it.")
    if "\ufffd" in text and text.encode() != data:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        yield Defect(line, "The file is not UTF-8, so some characters are garbled.", "Save it as UTF-8.")


def _description(document: SkillDocument) -> Iterator[Defect]:
    description = (document.description or "").strip()
    line = document.line_of("description")
    if 0 < len(description) < SHORT_DESCRIPTION:
        cause = f"The description is too short to choose by: under {SHORT_DESCRIPTION} characters."
        yield Defect(line, cause, "Say what the skill does and when to use it.")
    value = re.search(r"^description:\s++([^\"'|>#].*(?:\n[ \t]+[^#\s].*)*)", document.header, re.MULTILINE)
    if value and (mark := re.search(r"[ \t]#", value[1])) and mark[0] not in description:
        line = document.header.count("\n", 0, value.start(1) + mark.start()) + 1
        cause = "YAML reads ` #` as the start of a comment, so the rest of the description is lost."
        yield Defect(line, cause, "Put the description in quotes.")


def _body(document: SkillDocument, folder: str) -> Iterator[Defect]:
    body, start = document.body, document.body_line
    lines, tokens = body.count("\n"), len(body) // 4
    if lines > BODY_LINES or tokens > BODY_TOKENS:
        yield Defect(
            start,
            f"The body is long: {count(lines, 'line')} and about {tokens:,} tokens, "
            f"where {BODY_LINES} and {BODY_TOKENS:,} are advised.",
            "Move the detail into files under references/.",
        )
    for path, line in markdown.referenced_files(body, folder).items():
        if markdown.leaves_folder(path):
            cause = f"The link to {path} leaves the bundle, and breaks when the skill is installed alone."
            yield Defect(start + line, cause, "Copy the file into the skill's folder, or link to a URL.")
        elif not os.path.exists(os.path.join(folder, path)):
            yield Defect(
                start + line, f"The referenced file {path} is missing.", "Add it, or correct the path."
            )
    includes = fragments.INCLUDE.finditer(body) if fragments.FOLDER in body else ()
    for include in islice(includes, _INCLUDES_CHECKED):
        try:
            shared = fragments.folder_for(Path(folder)) or Path(folder, fragments.FOLDER)
            fragments.resolve(include[0], shared)
        except Refused as error:
            yield Defect(start + body.count("\n", 0, include.start()), str(error), "")


def _check_files(report: ValidationReport, folder: str) -> None:
    try:
        entries = bundle.entries(folder)
    except Refused as error:
        report.add("advice", Defect(1, str(error), ""))
        return
    for entry in entries:
        name = entry.name
        if entry.is_link and not is_inside(entry.path, folder):
            defect = Defect(1, f"{name} is a link that leaves the bundle.", "Replace it with a copy.")
        elif entry.is_link and not os.path.exists(entry.path):
            defect = Defect(1, f"{name} is a link to a missing file.", "Repair or remove it.")
        elif entry.lacks_run_bit:
            defect = Defect(
                1, f"The script {name} is not executable: it has no run bit.", "Use `chmod +x` on it."
            )
        else:
            continue
        report.add("advice", defect, entry.path)
