"""Compare our reading of SKILL.md files with a real OpenCode 1.x, on generated and real front matter.

python benchmarks/skills_agreement.py --opencode PATH [--count 4000] [--seed 1] [--corpus skills.jsonl]

The corpus is JSON lines with a `text` key. Its files are compared as they are, and once more after a typo.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from orchestrator.demo.model import ScriptedModel
from orchestrator.opencode import frontmatter

WORDS = ["plan", "the", "garden", "Use", "when", "beds", "café", "日本語", "🌱", "v2", "a/b", "it's", "50%"]
MARKS = [
    *(": ", ":", " #", "#", '"', "'", "''", ", ", " - ", "---", "...", "[", "]", "{", "}", "[x]", "{y}"),
    *("*", "**", "&", "!", "|", ">", "`", "@", "%", "?", "\\", "\\n", '\\"', "\\d", "\\ud83c\\udf31", "\t"),
    *("\xa0", "\u2028", "\x85", "\x1b", "\x7f", "\u200b", "https://example.com/a?b=c#d", "<b>", "$1", "$&"),
]
BARE = [
    *(
        "",
        "~",
        "null",
        "true",
        "False",
        "no",
        "yes",
        "on",
        "12",
        "1.10",
        "1.2.3",
        "1e3",
        "0x1F",
        "0o7",
        "089",
    ),
    *("1_000", "12:30", "2024-01-02", "2024-1-2", ".5", "-", "=", "<<", "[]", "{}", "{{x}}", "!!str 12"),
    *("&a text", "*a", "[a] [b]", "[a, b,]", "[a,,b]", "[Bash(git:*), Read]", "{a: 1, a: 2}", "[a?, b]"),
]
KEYS = ["license", "version", "allowed-tools", "argument-hint", "when_to_use", "metadata", "tags", "x y"]


def phrase(dice: random.Random) -> str:
    parts = [dice.choice(WORDS) + " " for _ in range(dice.randint(1, 5))]
    for _ in range(dice.choice([0, 0, 1, 1, 2])):
        parts.insert(dice.randint(0, len(parts)), dice.choice(MARKS))
    return "".join(parts).rstrip(" ") + dice.choice([""] * 9 + [" "])


def value(dice: random.Random) -> str:
    def indent() -> str:
        return dice.choice(["  "] * 14 + ["", " ", "    ", "\t", "  \t"])

    def more(prefix: str = "") -> str:
        count = dice.randint(1, 3)
        return "".join(
            dice.choice(["\n"] * 6 + ["\n\n"]) + indent() + prefix + phrase(dice) for _ in range(count)
        )

    quote = dice.choice("\"'")
    return dice.choice(
        [
            *[phrase(dice)] * 4,
            dice.choice(BARE),
            quote + phrase(dice) + quote + dice.choice(["", "", "", " # note", "#x", " more"]),
            quote + phrase(dice) + more() + quote,
            phrase(dice) + more(),
            more(),
            dice.choice(["|", ">", "|-", ">-", ">+", "|2", "> # note", "| text"]) + more(),
            more("- "),
            f"[{phrase(dice)}, {phrase(dice)}]",
            f"\n{indent()}author: {phrase(dice)}\n{indent()}level: {dice.choice(BARE)}",
        ]
    )


def generated(dice: random.Random) -> str:
    def entry(key: str, text: str) -> str:
        return key + dice.choice([": "] * 40 + [":", " : ", ":\t", ":  "]) + text

    name = dice.choice(["ID"] * 12 + ['"ID"', "ID: x", "ID # c", "\n  ID", "[ID]", "7", ""])
    lines = [entry("name", name), entry("description", value(dice) if dice.random() < 0.7 else "Plain text")]
    lines += [entry(dice.choice(KEYS), value(dice)) for _ in range(dice.choice([0, 0, 1, 1, 2]))]
    lines += dice.choice([[]] * 12 + [["# note"], [""], ["\t"], ["  # note"], ["..."], ["stray"]])
    dice.shuffle(lines)
    opening = dice.choice(
        ["---"] * 40 + ["\ufeff---", "\ufeff---", "--- ", "\n---", "----", "---yaml", "--- x"]
    )
    closing = dice.choice(["---"] * 30 + ["--- ", "----", "---x", " ---", "...", ""])
    text = "\n".join([opening, *lines, closing, dice.choice(["Body ID", "# Title ID\n\n---\nMore", ""])])
    return text.replace("\n", dice.choice(["\n"] * 5 + ["\r\n"]))


def mistyped(text: str, dice: random.Random) -> str:
    at = dice.randint(0, max(text.find("\n---"), 0))
    return text[:at] + dice.choice([*MARKS, "\n", "\n  ", " ", ""]) + text[at + dice.randint(0, 1) :]


def samples(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    dice = random.Random(options.seed)
    yield from (("generated", generated(dice)) for _ in range(options.count))
    for line in options.corpus.read_text(encoding="utf-8").split("\n") if options.corpus else ():
        if line:
            # OpenCode lists one skill for each name, so each file needs its own.
            text = re.sub(r"(?m)^(name: *[\"']?)", r"\1ID-", json.loads(line)["text"], count=1)
            yield from [("real", text), ("real, mistyped", mistyped(text, dice))]


def read_by_opencode(binary: str, home: Path) -> dict[str, tuple[str, str | None]]:
    # Output goes to a file, because through a pipe long output is cut off.
    with ScriptedModel(None) as model, tempfile.TemporaryFile() as output:
        env = {"HOME": str(home), "PATH": os.environ["PATH"], **model.environment()}
        subprocess.run([binary, "debug", "skill"], cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=output)
        output.seek(0)
        return {each["location"]: (each["name"], each.get("description")) for each in json.load(output)}


def read_by_us(path: Path) -> tuple[str, str | None] | None:
    try:
        document = frontmatter.read(path)
    except frontmatter.SkillLoadError:
        return None
    return document.name, document.description


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--opencode", required=True)
    parser.add_argument("--count", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--corpus", type=Path)
    options = parser.parse_args()
    results: dict[str, list[tuple[bool, bool]]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        files = {}
        for number, (kind, text) in enumerate(samples(options)):
            path = home / ".agents" / "skills" / f"s{number}" / "SKILL.md"
            path.parent.mkdir(parents=True)
            path.write_bytes(text.replace("ID", f"s{number}").encode())
            files[path] = kind
        theirs = read_by_opencode(options.opencode, home)
        for path, kind in files.items():
            ours, expected = read_by_us(path), theirs.get(str(path))
            results.setdefault(kind, []).append((ours == expected, expected is not None))
            if ours != expected:
                print(
                    f"{path.read_bytes().decode()!r:.300}\n  OpenCode: {expected!r:.200}\n  we: {ours!r:.200}"
                )
    for kind, rows in results.items():
        agreed, loaded = map(sum, zip(*rows, strict=True))
        print(f"{kind}: agree on {agreed} of {len(rows)}; OpenCode loads {loaded}")


if __name__ == "__main__":
    main()
