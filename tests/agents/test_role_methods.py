import re
from pathlib import Path
from typing import get_args

import pytest

from orchestrator.agents import templates
from orchestrator.agents.templates import Prompts
from orchestrator.core import config
from orchestrator.core.errors import Misconfigured
from orchestrator.skills.markdown import without_sections
from orchestrator.skills.skill import Skill

METHODS = {
    "triage": "skillful-triage",
    "spec-writer": "brainstorming",
    "grill": "skillful-grill",
    "planner": "writing-plans",
    "implementer": "test-driven-development",
    "reviewer": "requesting-code-review",
    "final-reviewer": "requesting-code-review",
}
OWN_BODY = "## Steps\n\nToss a coin.\n\n## In a chat\n\nAsk your partner.\n"


def install(project, name, header=""):
    folder = project / ".opencode/skills" / name
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Mine.\n{header}---\n{OWN_BODY}")


def instructions(prompts, role):
    """The role's system prompt. The authors of a document get their method with the request for a first draft."""
    if kind := {"spec-writer": "spec", "planner": "plan"}.get(role):
        return prompts.render("draft", kind=kind, changes=(), skills=(), sources={}, decisions=())
    return prompts.render(f"{role}.system")


def first_line(name, heading):
    return Skill.bundled(name).body().split(f"## {heading}\n\n")[1].splitlines()[0]


@pytest.mark.parametrize(("role", "name"), METHODS.items())
def test_a_role_gets_the_steps_and_nothing_meant_for_a_chat(tmp_path, role, name):
    prompt = instructions(Prompts(tmp_path), role)
    assert first_line(name, "Steps") in prompt
    assert first_line(name, "When to use") not in prompt and first_line(name, "In a chat") not in prompt


@pytest.mark.parametrize("header", ["", "metadata:\n  namespace: skillful\n"])
def test_an_installed_skill_of_the_same_name_does_not_replace_a_method(tmp_path, header):
    before = instructions(Prompts(tmp_path), "spec-writer")
    install(tmp_path, "brainstorming", header)
    assert instructions(Prompts(tmp_path), "spec-writer") == before


def test_it_does_if_the_user_names_it_and_only_that_one(tmp_path):
    for name in ("brainstorming", "writing-plans"):
        install(tmp_path, name)
    prompts = Prompts(tmp_path, role_skills=config.parse("role_skills: brainstorming", "c.yaml").role_skills)
    spec_writer = instructions(prompts, "spec-writer")
    assert "Toss a coin." in spec_writer and "partner" not in spec_writer
    assert "Toss a coin." not in instructions(prompts, "planner")


def test_the_config_accepts_exactly_the_skills_that_prompts_use_as_methods():
    texts = (path.read_text("utf-8") for path in Path(templates.__file__).with_name("prompts").glob("*.md"))
    assert {*re.findall(r'method\("(.+?)"\)', "".join(texts))} == {*get_args(config.RoleSkill)}
    with pytest.raises(Misconfigured, match=r"c\.yaml:1: `role_skills` is 'tdd'.*test-driven-development"):
        config.parse("role_skills: [tdd]", "c.yaml")


def test_a_skill_added_to_a_task_loses_its_chat_section(tmp_path):
    install(tmp_path, "coins")
    prompts = Prompts(tmp_path)
    text = prompts.render("_skills", skills=prompts.skills(["coins"]))
    assert "Toss a coin." in text and "partner" not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\n## In a chat\nb\n### Deeper\nc\n## Next\nd", "a\n## Next\nd"),
        ("a\n##  In A Chat \nb", "a"),
        ("a\n## In a chat\n```sh\n# comment\n```\nb\n# Title", "a\n# Title"),
        ("```\n## In a chat\n```\nb", None),
        ("## In a chat room\nb\n### In a chat\nc", None),
        ("a\n```\nnever closed", None),
    ],
)
def test_a_section_ends_at_the_next_heading_outside_code(text, expected):
    assert without_sections(text, ["In a chat"]) == (expected or text)
