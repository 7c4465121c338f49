"""The dependencies that a plan states explicitly."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from orchestrator.core.text import one_line
from orchestrator.plans.model import PlanError, PlanWarning
from orchestrator.plans.parse import ids
from orchestrator.plans.parse.fields import PlanField
from orchestrator.plans.parse.markdown import Line
from orchestrator.plans.parse.outline import RawTask, clean_id

EVERYTHING = re.compile(
    r"\b(?:all|every(?:thing)?)(?: of)?(?: the)? (?:previous|prior|earlier|preceding|above|other tasks|tasks)"
    r"|^\W{0,4}(?:all|everything)\W{0,4}$|所有|全部|すべて|все предыдущ",
    re.I,
)
_NOTHING = re.compile(
    r"[\s*_`(\[-]{0,8}(?:(?:none|nothing|no|n/?a|nil|нет|keine|ningun[ao]|nenhuma?|aucune?)\b|无|無|なし|없음|\W*+$)",
    re.I,
)
_PARENTHESES = re.compile(r"[(（][^()（）]{0,300}+[)）]")
_END_OF_LIST = re.compile(
    r"\b(?:but not|not on|not|independent|(?:in )?parallel|blocks|unblocks|enables|before|required by"
    r"|needed by|used by)\b|并行|不依赖",
    re.I,
)
_OTHER_PLAN = re.compile(
    r"\b(?:plan|spec|feature|pr|issue) ?[#\dA-Z]|(?:other|previous|earlier) plan|\.md\b", re.I
)
_ONLY_IDS = re.compile(rf"(?:[\s,，、&+/#\[\]*`.–~-]|and\b|to\b|through\b|{ids.ID}|(?-i:[A-Z])\b)++", re.I)
_GROUP = re.compile(r"\b(?:phase|chunk|stage|wave|milestone|us) ?\d|previous task|阶段|フェーズ", re.I)
_WAITS = r"(?:depends? (?:up)?on|blocked by|requires?|needs?|(?:comes?|runs?) after|依赖|依存|зависит от)"
_INLINE = re.compile(rf"(?:{_WAITS}|[(（]after|depends)[:：]? ?([^()（）;；\n]{{1,200}})", re.I)
_BETWEEN = re.compile(
    rf"[\s*:]*+(?:\([^()]*+\)[\s*:]*+)?(?:(?:both|all|each|also) )?{_WAITS}(?: only| all of| both)?[\s*:]*+",
    re.I,
)
_DENIED = re.compile(
    r"(?:independent(?:ly)? (?:of|from)|parallel (?:with|to)|not (?:depend on|need|require|on|in|from|touch)"
    r"|no dependency on|unlike|unrelated to|regardless of|不依赖) ?$",
    re.I,
)


@dataclass(slots=True)
class StatedDependencies:
    """What one task says that it waits for."""

    needs: dict[int, int] = field(default_factory=dict)
    """The position of each prerequisite, and the line that names it."""
    everything: bool = False
    """It waits for every earlier task."""
    complete: bool = False
    """The list is complete, so only shared files can add to it."""


def of_task(
    raw: RawTask,
    position: int,
    lines: Sequence[PlanField],
    id_index: ids.IdIndex,
    warnings: list[PlanWarning],
) -> StatedDependencies:
    stated = StatedDependencies()
    for each in lines:
        text, number = each.text, each.line.number
        # "Dependencies:" and "Requires:" list packages and tools as often as tasks.
        certain = bool(re.match(r"depends|blocked", each.name))
        # "Requires: Task 1", or a translated "Consumes", adds to what is inferred and does not replace it.
        whole = certain or ("**" in each.line.text and not re.match(r"req|prereq|after|前", each.name))
        found, unknown = _listed(text, id_index)
        if unknown and whole and not _OTHER_PLAN.search(text) and (certain or id_index.mention.search(text)):
            raise _unknown(number, raw, unknown[0])
        stated.needs.update(dict.fromkeys(found, number))
        if EVERYTHING.search(_PARENTHESES.sub("", text)) and not _NOTHING.match(text):
            stated.everything = stated.complete = True
        elif (found and not unknown) or _NOTHING.match(text):
            stated.complete = stated.complete or whole
        elif _GROUP.search(text):
            stated.everything = stated.complete = True
        elif certain:
            message = (
                f'"{one_line(text, 40)}" is not a list of this plan\'s tasks, so the '
                f"dependencies of task {raw.id} are inferred."
            )
            warnings.append(PlanWarning(number, "field", message))
    head = raw.lines[0]
    for phrase in _INLINE.finditer(head.text):
        if not re.search(r"\b(?:not|no) $|不$", head.text[max(0, phrase.start() - 5) : phrase.start()]):
            found, unknown = _listed(phrase[1], id_index)
            explicit = phrase[0].lower().startswith("depends") and id_index.mention.match(phrase[1])
            if unknown and explicit and not _OTHER_PLAN.search(phrase[1]):
                raise _unknown(head.number, raw, unknown[0])
            stated.needs.update({other: head.number for other in found if other != position})
    if len(stated.needs) > 1:
        stated.needs.pop(position, None)  # a range or a group that takes in the task itself
    return stated


def of_field(raw: RawTask, position: int, id_index: ids.IdIndex) -> StatedDependencies:
    """The dependencies in a format that has a field for them."""
    stated = StatedDependencies(complete=raw.needs is not None)
    for name in map(clean_id, raw.needs or ()):
        other = id_index.position(name)
        if other is None and raw.status == "open":
            raise _unknown(raw.line, raw, name)
        if other is not None and other != position:
            stated.needs[other] = raw.line
    return stated


def _unknown(line: int, raw: RawTask, name: str) -> PlanError:
    return PlanError(line, f"task {raw.id} depends on {name}, but no task has that id. Correct or remove it.")


def _listed(text: str, id_index: ids.IdIndex) -> tuple[list[int], list[str]]:
    if _NOTHING.match(text):
        return [], []
    # In "Task 1 (as Task 4 does)" the aside names no prerequisite; in "the parser (Task 1)" it does.
    for words in (_PARENTHESES.sub("", text), text):
        words = _END_OF_LIST.split(words, maxsplit=1)[0]
        if _ONLY_IDS.fullmatch(first := re.split(r" [—–-] (?=[a-zA-Z]{2})|;", words)[0]):
            return id_index.resolve(first)
        if references := list(id_index.references(words.replace("*", ""))):
            found = [position for each in references for position in each.found]
            return found, [name for each in references for name in each.unknown]
    return [], []


def mentions(lines: Sequence[Line], id_index: ids.IdIndex) -> Iterator[int]:
    """The tasks that prose names, except to say that it does not need them."""
    text = "\n".join(line.text for line in lines if not line.code)
    for reference in id_index.references(text):
        if not _DENIED.search(text[max(0, reference.start - 30) : reference.start]):
            yield from reference.found


def plan_wide(lines: Sequence[Line], id_index: ids.IdIndex) -> Iterator[tuple[int, int, int]]:
    """(prerequisite, dependent, line) for sentences such as "Tasks 4-6 depend on Task 1"."""
    for line in lines:
        references = [] if line.code else list(id_index.references(line.text))
        for left, right in pairwise(references):
            between = line.text[left.end : right.start]
            if _BETWEEN.fullmatch(between):
                yield from ((a, b, line.number) for a in right.found for b in left.found if a < b)
            elif re.fullmatch(r" ?(?:→|->|before|blocks|must (?:come|complete) before) ?", between):
                yield from ((a, b, line.number) for a in left.found for b in right.found if a < b)


def waves(lines: Sequence[Line]) -> dict[str, int]:
    """Kiro's closing JSON block, which lists the tasks that may run together."""
    text = "\n".join(line.text for line in lines if line.language == "json")
    lists = re.findall(r'"tasks": ?\[([^\[\]]*+)\]', text) if '"waves"' in text else []
    return {name: wave for wave, names in enumerate(lists) for name in re.findall(r'[^\s",]+', names)}
