"""Split shell text into statements and simple commands, without running or expanding anything."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

_PLAIN = r"""'[^']*+'|\\.|[^()']"""
_SUBSTITUTION = rf"\$\((?:{_PLAIN}|\((?:{_PLAIN}|\((?:{_PLAIN})*+\))*+\))*+\)|`[^`]*+`"
_WORD = rf"""(?:'[^']*+'|"(?:{_SUBSTITUTION}|\\.|[^"\\])*+"|{_SUBSTITUTION}|\$\{{[^}}]*+\}}|\\[^\n]|[^\s;&|()<>\\])++"""
_TOKEN = re.compile(
    r"(?P<comment>\#[^\n]*+)|(?P<redirect>(?:\d|&)?(?:>>|>\||>&|<<<|<<-?|>|<))"
    rf"|(?P<operator>&&|\|\||\|&|;;|[;&|()\n])|\\\n|(?P<word>{_WORD})",
    re.DOTALL,
)
_HERE_DOCUMENT = re.compile(
    r"""((?<!<)<<-? *['"]?([A-Za-z_]\w*+).*+)((?:\n.*+)*?\n\s*\2$|(?:\n.*+)*+)""", re.MULTILINE
)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_OPENERS = {"if", "for", "while", "until", "case", "{"}
_CLOSERS = {"fi", "done", "esac", "}"}
_KEYWORDS = {"then", "else", "elif", "do", "!", *_OPENERS, *_CLOSERS}


@dataclass(frozen=True)
class SimpleCommand:
    """One program with its arguments."""

    spelled: tuple[str, ...]
    """Its words as they were typed, with their quotes."""
    assignments: tuple[str, ...] = ()
    """The `NAME=value` words before the program."""
    outputs: tuple[str, ...] = ()
    """The files that its output is redirected to."""
    ends: tuple[int, ...] = ()
    """For each word, where it ends in the text that was parsed. Empty inside a `$(...)`."""

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(map(unquote, self.spelled))

    def without_first(self, count: int) -> "SimpleCommand":
        """The command that a launcher of `count` words starts. The launcher's assignments are kept."""
        assigned = filter(is_assignment, self.spelled[1:count])
        return replace(
            self,
            spelled=self.spelled[count:],
            assignments=(*self.assignments, *assigned),
            ends=self.ends[count:],
        )


@dataclass(frozen=True)
class Statement:
    """What stands between two `&&`, semicolons or line ends: a command, a pipeline or a whole `if` block."""

    text: str
    commands: tuple[SimpleCommand, ...]
    operators: frozenset[str]
    """The operators and keywords in it, such as `|`, `||`, `if` and `$(`. Empty for a single command."""
    start: int
    """Where it begins in the text that was parsed."""
    is_verbatim: bool = True
    """False once variables have been replaced in it, so that its positions no longer fit that text."""

    @property
    def can_exit_with_failure(self) -> bool:
        """Whether it holds a command such as `exit 1`, which turns a condition into a check."""
        return any(re.match(r"false$|exit (?!0$)", " ".join(command.words)) for command in self.commands)


def is_assignment(word: str) -> bool:
    return bool(_ASSIGNMENT.match(word))


def unquote(word: str) -> str:
    if not re.search(r"""['"\\]""", word):
        return word
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


def is_balanced(text: str) -> bool:
    """Whether each closing bracket closes one that the text opened."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth < 0:
            return False
    return depth == 0


def parse(text: str) -> list[Statement]:
    # The lines of a here-document are data. Blanks take their place, so that later words keep their positions.
    text = _HERE_DOCUMENT.sub(lambda found: found[1] + " " * len(found[3]), text)
    return [_statement(text, tokens) for tokens in _tokens_by_statement(text)]


def _tokens_by_statement(text: str) -> Iterator[list[re.Match[str]]]:
    tokens: list[re.Match[str]] = []
    depth, at_command_start = 0, True
    for token in _TOKEN.finditer(text):
        if token.lastgroup in (None, "comment"):
            continue
        operator, word = token["operator"], token["word"] if at_command_start else None
        if operator == "\n" and tokens and tokens[-1][0] in ("|", "||"):
            continue
        if operator in ("&&", ";", "\n") and depth == 0:
            if tokens:
                yield tokens
            tokens, at_command_start = [], True
            continue
        if operator == "(" or word in _OPENERS:
            depth += 1
        elif operator == ")" or word in _CLOSERS:
            depth = max(depth - 1, 0)  # the patterns of a `case` close a bracket that was never opened
        at_command_start = operator is not None or word in _KEYWORDS
        tokens.append(token)
    if tokens:
        yield tokens


def _statement(text: str, tokens: list[re.Match[str]]) -> Statement:
    operators: set[str] = set()
    groups: list[list[re.Match[str]]] = [[]]
    for token in tokens:
        if token["operator"] or (not groups[-1] and token[0] in _KEYWORDS - {"for", "case"}):
            operators.add(token[0])
            groups.append([])
        else:
            groups[-1].append(token)
            if token[0] in ("<<", "<<-"):
                operators.add("<<")
    commands = [_command(group) for group in groups if group and group[0][0] not in ("for", "case")]
    for token in tokens:
        for found in re.findall(_SUBSTITUTION, "" if token[0].startswith("'") else token[0]):
            operators.add("$(")
            inner = [] if found.startswith("$((") else parse(found[1:-1].removeprefix("("))
            commands += [replace(command, ends=()) for each in inner for command in each.commands]
    start = tokens[0].start()
    return Statement(text[start : tokens[-1].end()], tuple(commands), frozenset(operators), start)


def _command(tokens: list[re.Match[str]]) -> SimpleCommand:
    words: list[re.Match[str]] = []
    assignments, outputs = [], []
    redirect = ""
    for token in tokens:
        if token["redirect"]:
            redirect = token[0]
        elif redirect:
            if redirect.endswith((">", ">|")):
                outputs.append(unquote(token[0]))
            redirect = ""
        elif not words and is_assignment(token[0]):
            assignments.append(token[0])
        else:
            words.append(token)
    spelled, ends = tuple(word[0] for word in words), tuple(word.end() for word in words)
    return SimpleCommand(spelled, tuple(assignments), tuple(outputs), ends)


def word_at(words: Sequence[str], index: int) -> str:
    """An empty string past the last word."""
    return words[index] if index < len(words) else ""


def option_values(words: Sequence[str], *names: str) -> list[str]:
    """The values of an option, whether written `--name value` or `--name=value`."""
    values = []
    for word, following in pairwise((*words, "")):
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else following)
    return values


def first_operand(words: Sequence[str], start: int, with_value: str = "") -> int:
    """The index of the first word from `start` that is no option. `with_value` lists options that take one."""
    index = start
    while index < len(words) and words[index].startswith("-"):
        index += 2 if words[index] in with_value.split() else 1
    return min(index, len(words))
