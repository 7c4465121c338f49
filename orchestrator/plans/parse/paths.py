"""Recognise file paths in text."""

import posixpath
import re
from collections.abc import Iterator

from orchestrator.plans.parse.markdown import SPAN

_EXTENSIONS = frozenset(
    re.findall(
        r"\w+",
        """py pyi ipynb js jsx mjs cjs ts tsx mts cts vue svelte astro go mod sum rs rb erb rake php java
        kt kts scala swift m mm c h cc cpp cxx hpp cs fs csproj fsproj sln props razor cshtml xaml axaml
        dart ex exs erl hs ml clj lua pl r jl zig nim sol gd sh bash zsh fish ps1 bat sql prisma graphql
        gql proto tf hcl nix cmake gradle html htm css scss sass less json jsonc jsonl yaml yml toml ini
        cfg conf xml plist lock properties md mdx mdc rst adoc txt csv tsv svg png jpg gif ico pdf j2
        jinja tmpl tpl hbs example""",
    )
)
_NAMES = re.compile(
    r"(?:Make|Just|Docker|Container|Gem|Rake|Proc|Pip|Pod|Caddy|Vagrant|Jenkins|Brew)file(?:\.\w+)?|justfile"
    r"|LICEN[CS]E|README|CHANGELOG|NOTICE|CODEOWNERS|\.env(?:\.\w+)*|\.\w+(?:ignore|rc|config|attributes|keep)"
)
_PRODUCTS = re.compile(r"(?:node|next|nuxt|vue|react|express|three|chart|d3|nest|alpine|xterm)\.js", re.I)
WORD = re.compile(r"[A-Za-z0-9_./\\@~$*+:#(){}\[\],-]++")
_PLACE = re.compile(r"(?::|#L)[^/]*+$")
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_OUTSIDE = ("~", "../", "$", "%", "/tmp/", "/etc/", "/dev/", "/usr/", "/var/", "-", "@")
_LONGEST = 260


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".mdx", ".rst", ".adoc"))


def parse(word: str, listed: bool = False) -> list[str]:
    """The files in the project that a word names. In a list of files (`listed`), unusual names count too."""
    if len(word) > _LONGEST or "://" in word:
        return []
    word = re.sub(r"<[\w -]++>", "*", word)  # a part that the plan leaves open
    word = _PLACE.sub("", re.sub(r"^[A-Za-z]:(?=/)", "", _trim(word).replace("\\", "/")))
    found = []
    for path in _expand(word):
        if path and not path.startswith(_OUTSIDE) and _is_path(path, listed):
            normal = posixpath.normpath(path)
            if normal.strip("./*"):
                found.append(normal + "/" if path.endswith("/") else normal)
    return found


def _trim(word: str) -> str:
    """Take off the sentence's punctuation, but not the brackets of `(group)/[id].tsx`."""
    while True:
        before = word
        if word.endswith("/**") and not word.startswith("*"):
            return word  # a glob, not the end of bold text
        word = word.rstrip(".,:;").lstrip(",:")
        for left, right in ("()", "[]", ("**", "**")):
            if word.startswith(left) and word.endswith(right):
                word = word[len(left) : -len(right)]
            elif word.startswith(left) and word.count(left) > word.count(right):
                word = word[1:]
            elif word.endswith(right) and word.count(right) > word.count(left):
                word = word[:-1]
        if word == before:
            return word


def _expand(word: str) -> list[str]:
    if pair := re.fullmatch(r"(.+)(\.\w{1,4})/(\.\w{1,4})", word):  # widget.h/.cc
        return [pair[1] + pair[2], pair[1] + pair[3]]
    words = [word]
    while len(words) < 50 and _BRACES.search(words[0]):
        words = [
            each[: braces.start()] + choice.strip() + each[braces.end() :]
            for each in words
            if (braces := _BRACES.search(each))
            for choice in braces[1].split(",")
        ]
    return words


def _is_path(path: str, listed: bool) -> bool:
    folder, _, name = path.rpartition("/")
    if re.search(r"[=\"'|;,<>]|\(\)|/\.\.\./|^[^/]*[(){}][^/]*$", path) or (
        " " in path and not (listed and folder and "." in name)
    ):
        return False
    stem, _, extension = name.rpartition(".")
    if _NAMES.fullmatch(name) or (stem and extension.lower() in _EXTENSIONS):
        return listed or not (_PRODUCTS.fullmatch(path) or (not folder and len(stem) == 1 == len(extension)))
    if listed:
        return bool(folder or re.fullmatch(r"[\w.-]*\.[a-z][\w-]{0,11}|[A-Z]\w+file|[A-Z]{4,12}", name))
    if path.startswith("/") or re.match(r"[\w-]++\.\w++(?:\.\w++)?/", path):  # a route, or a module's address
        return False
    return bool(folder and (name in ("", "**") or re.fullmatch(r"[a-z]{2,8}", extension if stem else "")))


def find(text: str) -> list[tuple[int, str]]:
    """Each path in a line of prose, in order, with where it starts. Commands in backticks name nothing."""
    return sorted(_find(text), key=lambda found: found[0])


def _find(text: str) -> Iterator[tuple[int, str]]:
    for span in SPAN.finditer(text):
        for path in parse(span[0].strip("` ")):
            yield span.start(), path
    bare = SPAN.sub(lambda span: " " * len(span[0]), text).replace("](", "  ")
    for word in WORD.finditer(bare):
        if "." in word[0][:-1] or "/" in word[0] or word[0][0].isupper():
            for part in [word[0]] if "{" in word[0] else word[0].split(","):
                # Outside backticks, a word before a slash is more often "either/ or" than a folder.
                yield from ((word.start(), p) for p in parse(part) if p.count("/") > 1 or p[-1] != "/")


def mentioned(text: str) -> list[str]:
    return [path for _, path in find(text)]


def suffixes(path: str) -> list[str]:
    """For a/b/c, return a/b/c, b/c and c."""
    parts = path.strip("/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def folders(path: str) -> list[str]:
    """For a/b/c, return a/ and a/b/."""
    parts = path.rstrip("/").split("/")
    return ["/".join(parts[:end]) + "/" for end in range(1, len(parts))]
