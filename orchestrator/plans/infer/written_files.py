"""Which files a task writes."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from orchestrator.plans.parse import fields, paths
from orchestrator.plans.parse.fields import PlanField
from orchestrator.plans.parse.markdown import BULLET, SHELLS, SPAN, Line, without_bullet
from orchestrator.plans.parse.outline import RawTask
from orchestrator.toolchains.registry import is_for_tests

Writes = dict[str, bool]
"""Each path, and whether the task may be creating it. A file that is only changed exists already."""

_CREATE = (
    r"creat\w*|new|add|write|generate|implement|scaffold|define|созда\w*|добав\w*|新建|创建|新增|建立|作成|新規"
    r"|생성|crear|criar|créer|erstellen|neu"
)
_CHANGE = (
    r"modif\w*|edit|update|change|extend|rewrite|replace|append|delete|remove|fix|refactor|измени\w*|удали\w*"
    r"|обнови\w*|修改|更新|删除|変更|修正|削除|수정|삭제|ändern|löschen"
)
_MOVE = r"move|rename|copy|переимен\w*|перемест\w*|移[动動]|重命名"
_READ = (
    r"read(?:-only)?|ref|references?|verify|review|check|inspect|see|consult|context|keep|unchanged|run|confirm"
    r"|validate|ensure|audit|existing|leverage"
    r"|uses?|consumes|produces|do not \w+|don't \w+|no changes?|чита\w*"
    r"|прочит\w*|провер\w*|参[考照]|只读|阅读|验证|确认|核实|运行|確認|참[고조]|확인|lesen|referenz|leer"
)
_VERB = re.compile(
    rf"(?<![a-z])(?:(?P<read>{_READ})|(?P<move>{_MOVE})|(?P<change>{_CHANGE})|(?P<create>{_CREATE})|tests?)(?![a-z])",
    re.I,
)
_NONE = re.compile(
    r"\W{0,6}(?:none|n/a|no (?:new |source |code )?(?:file|change)|无|なし|없음|нет|keine|ning)", re.I
)
_UNCHANGED = re.compile(
    r"[(（—–] ?(?:read[- ]only|reference only|unchanged|no changes?(?: needed| required)?)[)）.]", re.I
)
_ELSEWHERE = re.compile(r"(?:not(?: in)? this|another|outside (?:the|this)) repo[^:]{0,20}:", re.I)
_PIECE = re.compile(rf"{SPAN.pattern}|{paths.WORD.pattern}|\w++|->|\S")
_JOINER = re.compile(r"[,，、+&/|*:：>→⇒.-]++|and|or|plus|и|und|y|et|和|と", re.I)
_READ_CUE = re.compile(
    r"(?<![a-z])(?:see|per|like|from|follow(?:ing|s)?|match(?:ing|es)?|mirror(?:ing|s)?|against|run|using|via"
    r"|based on|similar to|as in|(?:defined|described|specified|documented|pattern) in|cf\.|参[考照]|见|按)"
    r"(?: the| existing)?[ :(]{0,3}$",
    re.I,
)
_DESIGN_NOTES = (
    "spec.md",
    "plan.md",
    "tasks.md",
    "research.md",
    "data-model.md",
    "quickstart.md",
    "design.md",
)
_GIT_ADD = re.compile(r"\bgit (?:add|rm|mv) ((?:\\\n|[^\n&;|#`])++)")


def of_task(task: RawTask, lists: Sequence[PlanField], checklist: bool) -> Writes:
    if task.files:
        words = [word.strip("`") for word in re.split(r",\s|\s+", task.files)]
        return {path: True for word in words for path in paths.parse(word, listed=True) or _bare(word, False)}
    if checklist and not lists:
        return _of_checklist_item(task.title, task.lines)
    return _of_heading_task(task.lines, lists)


def _of_heading_task(lines: Sequence[Line], lists: Sequence[PlanField]) -> Writes:
    found: Writes = {}
    read_only = set()
    if any(_ELSEWHERE.search(field.line.text) for field in lists):
        return {}
    for field in lists:
        for path, verb in _listed(field):
            if verb == "read":
                read_only.add(path)
            else:
                found[path] = found.get(path, False) or verb != "change"
    if not found and any(_NONE.match(field.text) for field in lists):
        return {}  # its `git add` is for fixes that may never be needed
    if not found:
        found = _unlabelled(lines) or {
            path: new for path, new in _from_instructions(lines[1:]) if path not in read_only
        }
    known = {suffix for path in found for suffix in paths.suffixes(path)}
    for path in _from_git_add(lines):
        if path not in known:
            # The list may have given the bare name.
            found[path] = found.pop(paths.suffixes(path)[-1], False)
    return found


def _unlabelled(lines: Sequence[Line]) -> Writes:
    """A list of files in a language that we do not know still has the shape "Word:", then "- Word: `path`"."""
    for field in islice(fields.read(lines[1:], every=True), 3):
        entries = [_unmarked(line.text) for line in field.below if not line.blank]
        shaped = all(re.match(r"\w[\w ]{0,20}[:：] ?`", entry) for entry in entries)
        if entries and shaped and not (field.kind or field.value or _verb(field.name) == "read"):
            return {path: verb != "change" for path, verb in _listed(field) if verb != "read"}
    return {}


def _of_checklist_item(title: str, lines: Sequence[Line]) -> Writes:
    found: Writes = {}
    for text in [title, *(line.content or line.text for line in lines[1:] if not line.code)]:
        text = _unmarked(text)
        if _verb(text) != "read" or (
            text.lower().startswith(("check", "ensure", "validate")) and _is_test_work(text)
        ):
            found.update(_targets(text))
    return found


def _is_test_work(text: str) -> bool:
    """A sentence such as "Check empty input in tests/test_a.py" asks for a test to be written."""
    return any(is_for_tests(path) and text[:start].endswith(" in ") for start, path in paths.find(text))


def _unmarked(text: str) -> str:
    """A list item's words, without its bullet, emphasis and "Step 2:"."""
    return re.sub(r"^[\s*_]*+(?:\w{1,8}? ?\d{1,3}[:：.][\s*]*+)?", "", without_bullet(text))


def _verb(text: str) -> str:
    """`read`, `move`, `change`, `create` or `test`, by the text's first word. Empty for any other word."""
    match = _VERB.match(text)
    return (match.lastgroup or "test") if match else ""


def _targets(text: str) -> Iterator[tuple[str, bool]]:
    for start, path in paths.find(text):
        before = text[max(0, start - 40) : start]
        if not _READ_CUE.search(before) and (path not in _DESIGN_NOTES or _VERB.fullmatch(before.strip())):
            yield path, _verb(text) != "change"


def _from_instructions(lines: Sequence[Line]) -> Iterator[tuple[str, bool]]:
    """For a task with no list of files: the paths in sentences that start with a verb of writing."""
    for line in lines:
        text = _unmarked(line.content or line.text)
        if not line.code and _verb(text) in ("create", "change", "move"):
            yield from ((path, new) for path, new in _targets(text) if not path.endswith("/"))


def _from_git_add(lines: Sequence[Line]) -> Iterator[str]:
    # In a test or a script, `git add` is part of the program and not a step of the plan.
    text = "\n".join(line.text for line in lines if line.language in ("", *SHELLS))
    for command in _GIT_ADD.finditer(text):
        for word in command[1].split():
            yield from (
                path for path in paths.parse(word.strip("\"'")) if "*" not in path and path[-1] != "/"
            )


def _listed(field: PlanField) -> Iterator[tuple[str, str]]:
    """Each path of a Files list, with what is done to it."""
    entries = [(-1, field.value)]
    for line in field.below:
        if BULLET.match(line.text) or line.code or line.text.lstrip().startswith("|"):
            entries.append((line.indent, _unmarked(line.text)))
        elif not line.blank:
            entries[-1] = (entries[-1][0], f"{entries[-1][1][:2000]} {line.text.strip()}")
    outer: list[tuple[int, str]] = []
    for indent, entry in entries:
        while outer and outer[-1][0] >= indent:
            outer.pop()
        inherited = outer[-1][1] if outer else ""
        if _NONE.match(entry) or inherited == "note":
            continue
        verb = "read" if _UNCHANGED.search(entry) else _verb(entry) or inherited
        found = list(_entry(entry, verb))
        yield from found
        is_file = indent >= 0 and any(not path.endswith("/") for path, _ in found)
        outer.append((indent, "note" if is_file else verb))


def _entry(text: str, verb: str) -> Iterator[tuple[str, str]]:
    """The paths of one entry, up to the note that may follow them."""
    depth, seen, in_note = 0, False, False
    for piece in _PIECE.findall(re.sub(r"\[([^\[\]]{1,200})\]\([^()]{1,300}\)(?![\w/])", r"\1", text)):
        quoted = piece.startswith("`")
        word = piece.strip("` ")
        found = [] if depth or in_note else paths.parse(word, listed=quoted) or _bare(word, quoted)
        if found and not (seen and piece.startswith("(") and "/" not in piece):
            seen = True
            yield from ((path, verb) for path in found)
        elif quoted:
            continue
        elif depth or piece[0] in "(（":
            depth = max(0, depth + sum(map(piece.count, "(（")) - sum(map(piece.count, ")）")))
        elif piece in ";；":
            seen = in_note = False
        elif not in_note and _VERB.fullmatch(word.strip("*:,")):
            if not seen or piece.endswith(":"):
                verb = verb if not seen and verb == "read" and _VERB.match(text) else _verb(word.strip("*"))
        elif seen and (piece == "-" or not _JOINER.fullmatch(piece)) and (piece, verb) != ("to", "move"):
            in_note = piece != "-" or "->" not in text


def _bare(word: str, quoted: bool) -> list[str]:
    """Paths that are not in backticks and have no space after their commas."""
    if quoted or "," not in word[:-1]:
        return []
    return [path for part in word.split(",") for path in paths.parse(part)]
