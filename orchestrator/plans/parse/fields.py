"""Labelled lines such as `**Files:**`, in their many spellings and languages."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.plans.parse.markdown import BULLET, Line

_NAMES = {
    "files": r"(?!.*(?:read|ref|context|input|exist|related|参[考照]|참[고조]))"
    r"(?:(?:\w+ ){0,2}(?:files?|파일)(?: to \w+(?:(?:/| or | and )\w+)?|(?: \w+(?:ed|ly)){1,2})?|paths?"
    r"|\w{0,5}(?:文件|檔案|ファイル)|файл[ыи]?|archivos?|ficheros?|arquivos?|fichiers?|datei(?:en)?"
    r"|bestanden|pliki|dosyalar|soubory|filer|tệp)",
    "depends": r"depends?(?:[ _-]?(?:up)?on)?|dependenc(?:y|ies)|deps|blocked[ -]by"
    r"|prerequisites?|requires|after|依[赖賴](?:于|任务|关系)?|前置(?:任务|条件|依赖)?|依存(?:関係|タスク)?"
    r"|前提|의존성?|선행 ?작업|зависит от|зависимости|depende de|depend[eê]ncias|dépend de|dépendances"
    r"|abhängig von|abhängigkeiten",
    "produces": r"produces(?: \w+){0,2}|provides|exports|производит|产出|提供|生成|출력|liefert|produce",
    "consumes": r"consumes(?: \w+){0,2}|uses|потребляет|消费|使用|消費|입력|nutzt|konsumiert|consume",
    "skills": r"skills?",
    "model": r"model(?: tier)?|tier",
    "requirements": r"requirements?|covers|validates|要件|需求|要求|требования|requisitos|요구사항",
    "status": r"status",
    "verify": r"verify",
    "setup": r"set-?up",
    "summary": r"goal|architecture|tech(?:nology)? stack|цель|архитектура|технологии|стек|目[标標的]|架[构構]"
    r"|技[术術][栈棧]|ゴール|アーキテクチャ|技術スタック|목표|아키텍처|기술 스택|ziel|architektur|tech-stack"
    r"|objetivo|arquitec?tura|objectif",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{names})" for kind, names in _NAMES.items()))
_LABEL = re.compile(
    r"[^\w`\[|]{0,12}+_{0,2}+(\w(?:\([^()\n]{0,120}+\)|[^:：*`\n]){0,70}+)\*{0,2}+ ?[:：](.*)"
)
_BOLD_ALONE = re.compile(r"\s*+\*\*([^*:：]{1,70}+)\*\*()\s*+$")
_NEXT_ON_LINE = re.compile(r"(?<=[\s|·])(?=\*\*\w[\w -]{0,20}+(?::\*\*|\*\*:))")


@dataclass(frozen=True, slots=True)
class PlanField:
    """A labelled line, with the lines that continue it."""

    kind: str
    """A key of `_NAMES`, or "" for any other label."""
    name: str
    line: Line
    value: str
    """What follows the label on its line."""
    below: Sequence[Line]
    """The list, wrapped text or block that goes with it."""

    @property
    def text(self) -> str:
        return "\n".join([self.value, *(line.text for line in self.below)]).strip()


def label(line: Line) -> tuple[str, str] | None:
    """The lower-case name and the value of a labelled line. A heading is a label with no value."""
    if line.code or line.ticked is not None:
        return None
    text = line.content if line.level else line.text.lstrip()
    if match := _LABEL.match(text) or _BOLD_ALONE.match(text):
        name, value = match[1], match[2]
        if text[: match.start(2)].count("**") == 1:
            value = value.replace("**", "", 1)
        if text.lstrip("-*+ ").startswith("_"):
            value = value.strip().strip("_")
    elif line.level:
        name, value = text[:70], ""
    else:
        return None
    return re.split(r"[(（,]", name)[0].strip(" _*").lower(), value.strip()


def read(lines: Sequence[Line], every: bool = False) -> Iterator[PlanField]:
    """The known fields among these lines or, with `every`, all labelled lines."""
    taken: dict[str, int] = {}
    for index, line in enumerate(lines):
        if not (found := label(line)):
            continue
        name, value = found
        # Some plans put several fields on a line: "**Model:** small | **Depends on:** Task 1".
        value, *others = _NEXT_ON_LINE.split(value)
        if ((kind := _kind(name)) or every) and line.number > taken.get(kind, 0):
            below = _below(lines, index, bool(value))
            taken[kind] = below[-1].number if below and kind else 0
            yield PlanField(kind, name, line, value.rstrip(" |·") if others else value, below)
        for other in others:
            yield from read([Line(line.number, other.rstrip(" |·"))], every)


def _kind(name: str) -> str:
    match = _KIND.fullmatch(name)
    return (match.lastgroup or "") if match else ""


def _below(lines: Sequence[Line], index: int, has_value: bool) -> Sequence[Line]:
    head = lines[index]
    in_list = bool(BULLET.match(head.text))
    end, gap = index + 1, False
    for place in range(index + 1, len(lines)):
        line = lines[place]
        if line.blank:
            gap = True
            continue
        first = end == index + 1 and not has_value
        if line.code:
            if not (first or (lines[end - 1].code and end == place)):
                break
        elif line.level or line.ticked is not None or line.text.startswith("---"):
            break
        elif line.indent <= head.indent:
            if in_list:
                break
            if BULLET.match(line.text):
                if gap and has_value:
                    break
            elif (gap and not first) or (label(line) and not (first and "**" not in line.text)):
                break
        end, gap = place + 1, False
    return lines[index + 1 : end]
