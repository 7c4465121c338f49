"""How tasks are numbered, and how text refers to them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

TASK_WORD = (
    r"(?:(?:sub-?)?task|tarea|tarefa|t[âa]che|aufgabe|attivit[àa]|compito|taak|zadanie|úkol|úloha|uppgift"
    r"|opgave|oppgave|tehtävä|feladat|sarcina|görev|tugas|nhiệm vụ|задач[аиуе]?|задание|завдання"
    r"|εργασία|任[务務]|タスク|作業|태스크|작업|과제|งานที่|งาน|المهمة|مهمة|משימה|कार्य)"
)
# Possessive, so that "12" is never read as "1" followed by a title that starts with "2".
ID = r"(?:[a-z]{1,4}[-.]?)?\d{1,6}+(?:[a-z](?![a-z]))?+(?:\.(?:[a-z]?\d{1,4}+[a-z]?|[a-z])(?![a-z])){0,5}+"

OWN_ID = rf"{ID}(?:-(?:[a-z]?\d{{1,3}}+[a-z]?|[a-z](?= ))(?![a-z])){{0,2}}"
"""Where a task states its own id, a hyphen is part of it and not a range."""

_RANGE = r"(?:[-–—~～〜]|\.\.\.?|…|to|through|thru|至|到)"
_AND = r"(?:,? ?(?:and|und|et|y|e|и|&)|[,，、/+和与と])"
_LETTER = r"(?-i:[A-Z])(?![a-z0-9])"
_TOKEN = re.compile(rf"(?<![a-z0-9])(?:({_RANGE})(?![a-z])|({ID}|{_LETTER}))|([-–—~～〜]|\.\.)", re.I)


class TaskReference(NamedTuple):
    """A place where text names tasks, such as "Tasks 2-4"."""

    start: int
    end: int
    found: list[int]
    """Positions of the tasks meant."""
    unknown: list[str]


def key(name: str) -> str:
    """Normalise an id, so that T007, t7 and 7 are equal."""
    return re.sub(r"^(?:t(?:ask)?-?)?0*(?=\d)", "", name.lower())


def follows(earlier: str, later: str) -> bool:
    """Whether `later` is the number that one would expect next."""
    before, after = ([int(n) for n in re.findall(r"\d+", name)] for name in (earlier, later))
    return any(
        after[: depth + 1] == [*before[:depth], number + 1] and set(after[depth + 1 :]) <= {0, 1}
        for depth, number in enumerate(before)
    )


def ancestors(name: str) -> Iterator[str]:
    """For 2.1.3, yield 2.1 and 2."""
    while "." in name:
        name = name.rpartition(".")[0]
        yield name


def mention_pattern(names: Sequence[str], word: str = "") -> re.Pattern[str]:
    """Matches "Task 2", "tasks 1-3 and 5" and, where the plan's ids have letters of their own, "T004"."""
    called = rf"(?:{TASK_WORD}{'|' + re.escape(word) if word else ''})(?:s|n|ами|ах|ей)?"
    prefixes = sorted({match[0] for name in names if (match := re.match(r"[A-Za-z]+-?(?=\d)", name))})
    bare = f"|(?=(?-i:{'|'.join(prefixes[:30])})\\d)" if prefixes else ""
    one = f"(?:{ID}|{_LETTER})"
    more = rf"(?: ?(?:{_RANGE}|{_AND}) ?(?:{called} ?)?#?{one})*+"
    return re.compile(rf"(?<![a-z0-9_])(?:{called} ?#?{bare})({one}{more})", re.I)


class IdIndex:
    """Turns the ids in a piece of text into positions in the plan."""

    def __init__(self, names: Sequence[str], word: str) -> None:
        self.mention = mention_pattern(names, word)
        self._as_written = {name: position for position, name in enumerate(names)}
        self._exact = {key(name): [position] for position, name in enumerate(names)}
        self._groups: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            name = key(name)
            for group in {*ancestors(name), name.rstrip("abcdefgh"), name.partition("-")[0]}:
                self._groups.setdefault(group, []).append(position)

    def position(self, name: str) -> int | None:
        """The task with this id. The id of a subtask, such as 3.2, means its task."""
        if name in self._as_written:
            return self._as_written[name]
        found = (self._exact.get(key(each)) for each in (name, *ancestors(name)))
        return next((positions[0] for positions in found if positions), None)

    def references(self, text: str) -> Iterator[TaskReference]:
        for match in self.mention.finditer(text):
            yield TaskReference(match.start(), match.end(), *self.resolve(match[1]))

    def resolve(self, listing: str) -> tuple[list[int], list[str]]:
        """The positions meant by a list such as "1, 3-5", and the ids in it that no task has."""
        found: dict[int, None] = {}
        unknown: list[str] = []
        for part in re.split(r"[,，、&]| and ", listing):
            if whole := self._exact.get(key(part.strip())):  # an id may hold a hyphen
                found[whole[0]] = None
                continue
            last, in_range = None, False
            for _, name, _ in _TOKEN.findall(part):
                if not name:
                    in_range = True
                    continue
                if positions := self._exact.get(key(name)) or self._groups.get(key(name)):
                    if in_range and last is not None:
                        found.update(dict.fromkeys(range(last, positions[0])))
                    found.update(dict.fromkeys(positions))
                    last = positions[-1]
                else:
                    unknown.append(name)
                in_range = False
        return list(found), unknown
