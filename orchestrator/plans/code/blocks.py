"""Cut a task into its steps, and each step into lines of text and fenced blocks."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from orchestrator.plans.parse import markdown
from orchestrator.plans.parse.markdown import SHELLS, Line

_MOST_PARTS = 200
"""Of one step. Each block is compared with all the text above it, so later ones are left to the agent."""
_STEP_NUMBER = re.compile(r"step \d[\w.]{0,5}+(?: \(\w+\))? ?[:.—–-]? *", re.I)
_OPENING = re.compile(r"( *)(`{3,}|~{3,})[^`]*")
_COMMENT = r"(?:#|//|/\*|\{/\*|<!--|--|\*|;)"
_ELISION = re.compile(
    r"^[ \t]*+(?:\.\.\.|…)[ \t,;]*$|(?<![\"'])[{\[(,=:] ?(?:\.\.\.|…) ?(?:[}),;]|$)|\[(?:\.\.\.|…)\](?![\w\"'])"
    rf"|(?:^|[ \t]){_COMMENT}[ \t(\[]*+(?:\.\.\.|…)|^[ \t]*+(?:\.\.\.|…) \w"
    rf"|(?:^|[ \t]){_COMMENT}[^\n]{{0,160}}(?:\.\.\.|…)[ \t)*/}}>-]*$"
    rf"|(?:^|[ \t]){_COMMENT}[ \t(\[]*+(?:(?:keep |the |all |other )?(?:existing|rest of|remaining|unchanged)"
    r"|same as|as (?:before|above)|(?:add|insert|append|put) (?:this|these|to|after|before|at|inside)\b|etc\b)"
    rf"|(?:^|[ \t]){_COMMENT}[^\n]{{0,160}}(?:for brevity|go(?:es)? here|omitted\W*$|unchanged\W*$|fill in)"
    r"|\b(?:TODO|TBD|FIXME)\b|<(?:your|insert|paste)[ _-]",
    re.I | re.M,
)
_COMMAND = re.compile(
    r"(?:\$|mkdir|touch|cat|echo|printf|cp|mv|cd|git|npm|npx|pnpm|go mod|uv|pip|curl) ", re.I
)
_EXTENSIONS = {
    "python": "py pyi",
    "javascript": "js mjs cjs jsx",
    "js": "mjs cjs jsx",
    "typescript": "ts tsx mts cts",
    "ts": "tsx mts cts",
    "rust": "rs",
    "ruby": "rb",
    "csharp": "cs",
    "kotlin": "kt kts",
    "cpp": "cc cxx h hpp",
    "c": "h",
    "markdown": "md mdx mdc",
    "yaml": "yml",
    "jsonc": "json",
    "xml": "csproj props plist svg xaml",
    "ini": "cfg conf",
    "text": "txt",
    "": "txt",
}
"""By a block's language: the extensions that it suits, besides the language's own name."""


@dataclass(frozen=True, eq=False)
class Block:
    """A fenced block."""

    language: str
    text: str
    """Its lines, without the fences and their indentation."""
    has_clear_end: bool

    def suits(self, path: str) -> bool:
        """Whether this could be the file's text, rather than a command that makes it or a sample of output."""
        name = posixpath.basename(path).lower()
        extension = posixpath.splitext(name)[1].lstrip(".")
        if self.language in SHELLS:
            return self.text.startswith("#!") and extension in ("", "sh", "bash", "zsh")
        if _COMMAND.match(self.text):
            return False
        if not extension:
            return self.language in ("", "text", name.lstrip("."), name.removesuffix("file"))
        return extension in (self.language, *_EXTENSIONS.get(self.language, "").split())


@dataclass
class PlanStep:
    """A box, a numbered step or a subheading of a task, with what stands under it."""

    title: str = ""
    """Empty for the text before the first step."""
    parts: list[str | Block] = field(default_factory=list)
    """Each line of text, without its bullet and emphasis, and each block."""

    @property
    def blocks(self) -> list[Block]:
        return [part for part in self.parts if isinstance(part, Block)]

    def blocks_with_leads(self) -> Iterator[tuple[Block, list[str]]]:
        """Each block with the lines of text since the one before. The title leads into the first."""
        lead = [self.title] if self.title else []
        for part in self.parts[:_MOST_PARTS]:
            if isinstance(part, str):
                lead.append(part)
            else:
                yield part, lead
                lead = []


def is_elided(text: str) -> bool:
    """Whether code may leave something out, or leave something to be filled in."""
    return bool(_ELISION.search(text))


def is_self_contained(text: str) -> bool:
    """Whether code starts at the margin and closes what it opens, as a piece from inside a file seldom does."""
    closes_all = text.count("{") == text.count("}")
    return closes_all and text.count('"""') % 2 == 0 and bool(re.match(r"\n*[^\s})\],]", text))


def steps_of(body: str) -> list[PlanStep]:
    """The first step holds what comes before any other, without the task's own heading."""
    steps = [PlanStep()]
    runs = [list(run) for _, run in groupby(markdown.scan(body, [])[1:], lambda line: line.code)]
    for index, run in enumerate(runs):
        if run[0].code:
            steps[-1].parts.append(_block(run, runs[index + 1 : index + 3]))
            continue
        for line in run:
            text = _words(line)
            number = _STEP_NUMBER.match(text)
            if line.level or line.ticked is not None or number:
                steps.append(PlanStep(text[number.end() if number else 0 :] or text))
            elif text.strip("-_*"):
                steps[-1].parts.append(text)
    return steps


def _words(line: Line) -> str:
    return markdown.plain(line.content or markdown.without_bullet(line.text))


def _block(lines: list[Line], following: list[list[Line]]) -> Block:
    language, inner = lines[0].language, [line.text for line in lines[1:-1]]
    opening = _OPENING.fullmatch(lines[0].text)
    indent, fence = opening.groups() if opening else ("", "")
    has_clear_end = (
        opening is not None
        and len(lines) > 2
        and lines[-1].text.rstrip() == indent + fence
        and all(line.startswith(indent) or not line.strip() for line in inner)
        and not any(line.lstrip().startswith(fence) for line in inner)
        and not (fence == "```" and _may_go_on(language, following))
    )
    return Block(language, "".join(line.removeprefix(indent) + "\n" for line in inner), has_clear_end)


def _may_go_on(language: str, following: list[list[Line]]) -> bool:
    """Whether what looks like the closing fence may open a sample inside the block."""
    if len(following) < 2 or following[1][0].language:
        return False
    between = following[0]
    is_document = language in ("", "text", "markdown", "md", "mdx")
    return not between[0].blank or (
        is_document and not between[-1].blank and not between[-1].text.endswith(":")
    )
