"""Score a skill's front matter, which is all that a model sees when it chooses a skill."""

import re

from orchestrator.evals.documents import CamelRecord
from orchestrator.opencode import frontmatter
from orchestrator.skills import names, spec

_SHORTEST = 60
_SAYS_WHEN = re.compile(
    r"(?i)\b(when|whenever|before|after|if|use (it |this (skill )?)?(for|to|on)|triggers?)\b"
)
_FIRST_PERSON = re.compile(r"\b(I (can|will|am|help)|I'll|I'm)\b")


class HeaderScore(CamelRecord):
    """How well a skill's name and description follow our rules of thumb."""

    score: float
    """The share of the checks that pass. They are rules of thumb, and for English."""
    failed: list[str]


def score(text: str) -> HeaderScore:
    document = frontmatter.parse(text)
    description = (document.description or "").strip()
    checks = {
        "it breaks the Agent Skills spec": not any(spec.defects(document, document.name)),
        "the name is not lowercase words and hyphens": names.meets_spec(document.name),
        f"the description has under {_SHORTEST} characters": len(description) >= _SHORTEST,
        "the description does not say when to use it": bool(_SAYS_WHEN.search(description)),
        "the description is in the first person, or has angle brackets": bool(description)
        and not (_FIRST_PERSON.search(description) or {"<", ">"} & set(description)),
    }
    failed = [fault for fault, passes in checks.items() if not passes]
    return HeaderScore(score=round(1 - len(failed) / len(checks), 4), failed=failed)
