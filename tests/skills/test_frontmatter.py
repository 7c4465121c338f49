"""Expected readings are those of OpenCode 1.19.5; benchmarks/skills_agreement.py compares with the binary."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.opencode import frontmatter, js_yaml
from orchestrator.opencode.frontmatter import SkillLoadError, SkillTooLarge
from orchestrator.skills import repair

LOADED = [
    ("description: Sow early. Triggers: peas, beans", "Sow early. Triggers: peas, beans"),
    ("description: Sow: peas #1 first", "Sow: peas #1 first"),
    ("description: Sow peas #1 first", "Sow peas"),
    ("description: >\n  Sow\n  peas", "Sow peas\n"),
    ("description: |-\n  Sow\n  peas", "Sow\npeas"),
    ("description:\n  Sow\n  peas", "Sow peas"),
    ("description: Sow: peas\n  and beans", "Sow: peas\nand beans"),
    ('description: "Sow \n  peas"', "Sow  peas"),
    ('description: "Sow \\ud83c\\udf31 \\\\ud83c"', "Sow 🌱 \\ud83c"),
    ("description: Sow \\ud83c", "Sow \\ud83c"),
    ("description: Sow\u2028peas", "Sow\u2028peas"),
    ("description: a --- b", "a --- b"),
    ("description: no", "no"),
    ("description: 1.2.3", "1.2.3"),
    ("description: !!str 12", "12"),
    ("base: &b Sow\ndescription: *b", "Sow"),
    ("<<: {description: Sow}", "Sow"),
    ("metadata:\n\tauthor: me\ndescription: Sow", "Sow"),
    ("tags: [a,,b]\ndescription: Sow", "Sow"),
    ('description: "Sow "early" peas. Triggers: spring"', "Sow "),
    ("license: MIT", None),
]
DROPPED = [
    ("description:", 3),
    ("description: 1.10", 3),
    ("description: 2024-01-02", 3),
    ("description: [peas, beans]", 3),
    ("description: true", 3),
    ('description: "Sow "early" peas"', 3),
    ('description: "C:\\dir"', 3),
    ("description: `peas` first", 3),
    ("description: **Sow** peas", 3),
    ("description: Sow\x1b", 3),
    ("description: Sow\ndescription: Reap", 4),
    ("description: Sow\nstray words\nlicense: MIT", 4),
    ("description: Sow: peas\nargument-hint: [bed] [row]", 4),
    ("description: Sow\nwhen-to-use: spring: early", 4),
    ("description: !!python/object/apply:os.getcwd []\nx: !custom y", 4),
]


@pytest.mark.parametrize(("lines", "description"), LOADED)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_reads_what_opencode_reads(lines, description, line_end):
    document = frontmatter.parse(f"---\nname: garden\n{lines}\n---\nDig.".replace("\n", line_end))
    assert (document.name, document.description, document.body) == ("garden", description, "Dig.")


@pytest.mark.parametrize(("lines", "line"), DROPPED)
def test_names_the_line_that_opencode_gives_up_at(lines, line):
    with pytest.raises(SkillLoadError) as caught:
        frontmatter.parse(f"---\nname: garden\n{lines}\n---\n")
    assert caught.value.defect.line == line


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n---\nname: a\n---\n",
        "----\nname: a\n---\n",
        "---\n---\n",
        "---\ndescription: Sow\n---\n",
        "---js\n{name: 'a'}\n---\n",
        "\ufeff---\nname: a\ndescription: Sow: peas\n---\n",
    ],
)
def test_files_without_usable_front_matter(text):
    with pytest.raises(SkillLoadError):
        frontmatter.parse(text)


@pytest.mark.parametrize(
    "lines",
    [
        "\n".join(["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60))]),
        "a: " + "[" * 20_000 + "]" * 20_000,
        "a: " + "x" * 200_000,
    ],
    ids=["alias bomb", "nesting", "length"],
)
def test_limits(lines):
    with pytest.raises(SkillTooLarge):
        frontmatter.parse(f"---\nname: garden\n{lines}\n---\n")


PIECES = ["name: a\n", "description: ", "metadata:\n  v: 1", ": ", "\n", "\r\n", "  ", "---", "- ", "\\ud83c"]
NOISE = st.lists(st.sampled_from([*PIECES, *"\t\r\"'[]{},#&*!|>?\\<%\0\x85\ufeff\U00100041x1"]), max_size=14)


@given(NOISE)
def test_any_header_is_read_or_refused_and_repair_keeps_its_meaning(pieces):
    text = f"---\nname: garden\n{''.join(pieces)}\n---\nDig."
    repaired, done = repair.fix_text(text, "garden")
    assert (repaired != text) == bool(done)
    assert repair.fix_text(repaired, "garden") == (repaired, [])
    with contextlib.suppress(SkillLoadError):
        before = frontmatter.parse(text)
        assert before.description == frontmatter.split(repaired).fields.get("description")


@given(st.text())
def test_json_quoted_descriptions_read_back(description):
    text = f"---\nname: a\ndescription: {json.dumps(description)}\n---\n"
    assert frontmatter.parse(text).description == description


@given(st.text().filter(str.isprintable))
def test_written_scalars_read_back(text):
    assert js_yaml.load(f"key: {js_yaml.scalar(text)}") == {"key": text}
