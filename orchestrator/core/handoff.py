"""Read and rewrite the handoff and the Skillful plugin's ledger.

The session hook imports this module, so it stays free of heavy imports.
"""

import re

from orchestrator.core.errors import Refused

STATES = ("design", "spec", "plan", "executing", "review", "complete")
FIELDS = (
    "state",
    "Last action",
    "Current branch",
    "Summary",
    "Tech Stack",
    "Architecture",
    "Spec",
    "Plan",
    "Key decisions",
    "Waiting for",
    "Next step",
)
_LABELS = {label.lower(): label for label in FIELDS}
_FIELD = re.compile(r"\s{0,3}(?:[-*]\s)?\*\*([^*:\n]{1,40})(?::\*\*|\*\*:)(.*)")
_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+")


class Handoff:
    """The handoff's lines, with the known fields found. Everything else is kept as it is."""

    def __init__(self, text: str) -> None:
        self._lines = text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip().split("\n")

    @classmethod
    def titled(cls, name: str) -> "Handoff":
        return cls(f"# {name} — Handoff")

    def __str__(self) -> str:
        return "\n".join(self._lines) + "\n"

    @property
    def name(self) -> str:
        title = next((line[2:] for line in self._lines if line.startswith("# ")), "")
        return re.sub(r"(?i)[—–-] *handoff$", "", title.strip()).strip()

    def state(self, source: str = "The handoff") -> str:
        found = {(re.findall(r"\w+", self._value(n).lower()) or [""])[0]: n + 1 for n in self._find("state")}
        if len(found) > 1:
            lines = " and ".join(map(str, found.values()))
            raise Refused(f"{source} gives different states on lines {lines}. Keep one of them.")
        if not found.keys() & set(STATES):
            from orchestrator.core.advice import Advice, Command  # too slow for the hook's usual path

            problem = "".join(f"an unknown state '{word}' on line {n}" for word, n in found.items())
            raise Refused(
                f"{source} has {problem or 'no `**state:**` line'}.",
                Advice(
                    f"Set it to one of {', '.join(STATES)}",
                    otherwise=Command("abandon", purpose="to archive it"),
                ),
            )
        return str(next(iter(found)))

    def get(self, label: str) -> str | None:
        return next((self._value(number) or None for number in self._find(label)), None)

    def path(self, label: str) -> str | None:
        """A field that names a file or a branch: in backticks, bare, or a link. None for prose."""
        value = self.get(label) or ""
        if re.match(r"(?i)[(_*`]*(none|n/a|not|no|tbd|pending)([\s.,;:)_*`]|$)", value):
            return None
        if marked := re.search(r"`([^`]+)`|\]\(([^)]+)\)", value):
            return (marked[1] or marked[2]).strip()
        if named := re.match(r"(?i).+?\.(md|markdown|txt)\b", value):
            return named[0]
        bare = re.match(r"([\w./~][^\s,;]*)($|\s+[(—–-])", value)
        return bare[1] if bare else None

    def items(self, label: str) -> list[str]:
        """A field's own text and the list under it."""
        for number in self._find(label):
            below = self._lines[number + 1 : self._list_end(number)]
            entries = [self._value(number), *(_ITEM.sub("", line, count=1).strip() for line in below)]
            return [entry for entry in entries if entry]
        return []

    def set(self, label: str, value: str | None) -> None:
        """Give a field a one-line value, or remove it."""
        found = self._find(label)
        for number in reversed(found[0 if value is None else 1 :]):
            spaced = number > 0 and not self._lines[number - 1].strip()
            del self._lines[number - spaced : number + 1]
        if value is None:
            return
        line = f"**{label}:** {' '.join(value.split())}".rstrip()
        if found:
            self._lines[found[0]] = line
            return
        before = [n for earlier in FIELDS[: FIELDS.index(label)] for n in self._find(earlier)]
        at = self._list_end(max(before)) if before else int(self._lines[0].startswith("#"))
        while before and at < len(self._lines) and self._lines[at].strip():
            at += 1  # don't split the paragraph that the field above opens
        self._lines[at:at] = ["", line]

    def add_item(self, label: str, item: str) -> None:
        item = " ".join(item.split())
        if not self._find(label):
            self.set(label, "")
        if item not in self.items(label):
            self._lines.insert(self._list_end(self._find(label)[0]), f"- {item}")

    def _find(self, label: str) -> list[int]:
        found, fenced = [], False
        for number, line in enumerate(self._lines):
            fenced ^= line.lstrip().startswith(("```", "~~~"))
            field = None if fenced else _FIELD.match(line)
            if field and _label(field) == label:
                found.append(number)
        return found

    def _value(self, number: int) -> str:
        field = _FIELD.match(self._lines[number])
        return field[2].strip() if field else ""

    def _list_end(self, number: int) -> int:
        end = number + 1
        for below in range(end, len(self._lines)):
            line = self._lines[below]
            if not line.strip():
                continue
            field = _FIELD.match(line)
            if (field and _label(field)) or not (_ITEM.match(line) or line[0] in " \t"):
                break
            end = below + 1
        return end


def _label(field: re.Match[str]) -> str | None:
    """The known field that a line gives, whatever its letter case and its kind of space."""
    return _LABELS.get(" ".join(field[1].lower().split()))


def _names_the_plan(line: str, plan_name: str) -> bool:
    """By its file name or, where the line has none, by ending with its stem. The label `plan:` names nothing."""
    stem, _, extension = plan_name.rpartition(".")
    if stem and re.search(rf"(?i)\.(?:md|{re.escape(extension)})\b", line):
        return bool(re.search(rf"(?i)(?<![\w.-]){re.escape(plan_name)}\b", line))
    return re.split(r":|[—–]| - | for ", line)[-1].strip(" #*`").lower() == (stem or plan_name).lower()


def completed_tasks(ledger: str, plan_name: str) -> list[str] | None:
    """Ids that a Skillful ledger calls complete. None if its first line names another plan."""
    lines = [line for line in ledger.splitlines() if line.strip()]
    if not lines or not _names_the_plan(lines[0], plan_name):
        return None
    pattern = re.compile(r"(?i)[\s>*+-]*(?:\[x\]\s*)?task\s+([\w.]+)[\s*]*:[\s*]*complete\b")
    return [done[1] for line in lines[1:] if (done := pattern.match(line))]
