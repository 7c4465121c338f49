"""Read a plan's text into tasks and the graph between them."""

import posixpath
import re
import shlex
from dataclasses import replace

from orchestrator.core.advice import Advice, Command
from orchestrator.core.errors import Refused
from orchestrator.core.text import one_line
from orchestrator.plans.infer import algorithms, failing_tests, graph, snippets, stated, written_files
from orchestrator.plans.infer.evidence import TaskEvidence
from orchestrator.plans.model import Cause, Edge, Plan, PlanError, PlanTask, PlanWarning, Reason, UnclearWork
from orchestrator.plans.parse import fields, formats, ids, markdown, preamble
from orchestrator.plans.parse.fields import PlanField
from orchestrator.plans.parse.outline import Outline, RawTask
from orchestrator.plans.parse.source import PlanSource

MAX_CHARACTERS = 10_000_000
MAX_LINES = 300_000

_TIERS = {
    0.0: r"small(?:est)?|cheap(?:est)?|fast|light|low|weak|mini|tiny|simple|haiku",
    0.5: r"standard|medium|mid|default|normal|balanced|regular|sonnet",
    1.0: r"large(?:st)?|big|strong(?:est)?|capable|high|heavy|best|top|frontier|complex|opus",
}


class NeedsImport(Refused):
    """Code cannot tell what the work in a document is. An agent can: see `plan import`."""


def import_command(source: str) -> Command:
    return Command("plan import", shlex.quote(source), "to have an agent work out its tasks and their order")


def read(text: str, source: str = "plan") -> Plan:
    """Raises `Refused` for a cycle, an unknown id, a damaged file or one past the limits."""
    text = markdown.normalise(text)
    if len(text) > MAX_CHARACTERS or text.count("\n") > MAX_LINES:
        raise Refused(
            f"{source} is longer than the limit of {MAX_CHARACTERS:,} characters or {MAX_LINES:,} lines. "
            "Split it into several plans."
        )
    try:
        return _read(text, posixpath.basename(source))
    except UnclearWork as error:
        raise NeedsImport(
            f"{source}, {error}",
            Advice("Give each task a heading such as `### Task 1: Title`", otherwise=import_command(source)),
        ) from None
    except PlanError as error:
        raise Refused(f"{source}, {error}") from None


def _read(text: str, name: str) -> Plan:
    warnings: list[PlanWarning] = []
    outline = formats.parse(PlanSource.unpack(text), name, warnings)
    id_index = ids.IdIndex([raw.id for raw in outline.tasks], outline.word)
    tasks = _defer_dependents(_tasks(outline, id_index, warnings), warnings)
    partners = failing_tests.partners(tasks, outline.checklist)
    plan_wide_lines = _plan_wide_lines(outline) if outline.has_fields else []
    if outline.context is None:
        constraints = preamble.constraints(plan_wide_lines, tasks[0].line, id_index, warnings)
    else:
        constraints = preamble.as_context(outline.context, warnings)
    return Plan(
        title=one_line(outline.title) or preamble.title(outline.outside),
        tasks=tuple(replace(task, passes_with=partners.get(task.id)) for task in tasks),
        format=outline.format,
        checklist=outline.checklist,
        constraints=constraints,
        verify=preamble.command("verify", plan_wide_lines, warnings),
        setup=preamble.command("setup", plan_wide_lines, warnings),
        warnings=tuple(sorted(warnings, key=lambda warning: warning.line)),
        text=text,
    )


def _defer_dependents(tasks: list[PlanTask], warnings: list[PlanWarning]) -> list[PlanTask]:
    """Defer every task that says it needs a deferred one, and warn of each task that is not run."""
    place = {task.id: position for position, task in enumerate(tasks)}
    needs = [[place[edge.id] for edge in task.edges if edge.reason.cause is Cause.STATED] for task in tasks]
    for position in algorithms.topological(needs):
        task = tasks[position]
        deferred = [tasks[other].id for other in needs[position] if tasks[other].status == "deferred"]
        if task.set_aside:
            warnings.append(
                PlanWarning(task.line, "status", f"task {task.id} is {task.status}, so it is not run.")
            )
        elif deferred and not task.done:
            tasks[position] = replace(task, status="deferred")
            message = f"task {task.id} needs the deferred task {deferred[0]}, so it is not run."
            warnings.append(PlanWarning(task.line, "status", message))
    return tasks


def _plan_wide_lines(outline: Outline) -> list[markdown.Line]:
    """The lines about the whole plan: those outside every task and every phase."""
    shared = set(outline.tasks[0].sections).intersection(outline.tasks[-1].sections)
    parts = {section.line for raw in outline.tasks for section in raw.sections if section not in shared}
    kept, in_part = [], False
    for line in outline.outside:
        if line.level:
            in_part = line.number in parts and not preamble.heads_constraints(line)
        if not in_part:
            kept.append(line)
    return kept


def _tasks(outline: Outline, id_index: ids.IdIndex, warnings: list[PlanWarning]) -> list[PlanTask]:
    tasks, nodes, total = [], [], 0
    for position, (raw, parallel_group) in enumerate(
        zip(outline.tasks, _parallel_groups(outline), strict=True)
    ):
        found: dict[str, list[PlanField]] = {}
        prose = raw.lines if outline.has_fields else []
        for field in fields.read(prose[1:]):
            found.setdefault(field.kind, []).append(field)
        written = written_files.of_task(raw, found.get("files", []), outline.checklist)
        if outline.has_fields:
            dependencies = stated.of_task(raw, position, found.get("depends", []), id_index, warnings)
        else:
            dependencies = stated.of_field(raw, position, id_index)
        task = replace(
            _describe(raw, found, warnings),
            files=tuple(written),
            states_dependencies=dependencies.complete,
            parallel_group=parallel_group,
        )
        mentioned = {
            other: Reason(Cause.MENTIONED) for other in stated.mentions(prose, id_index) if other < position
        }
        graph.check_size(total := total + len(mentioned) + len(dependencies.needs), task.line)
        evidence = TaskEvidence(task.body, written, snippets.read(prose), task.produces, task.consumes)
        tasks.append(task)
        nodes.append(
            graph.GraphNode(task.id, task.title, task.line, evidence, dependencies, mentioned, parallel_group)
        )
    for earlier, later, line in stated.plan_wide(outline.outside, id_index):
        graph.check_size(total := total + 1, line)
        nodes[later].mentioned[earlier] = Reason(Cause.ORDERED_BY_PLAN, str(line))
    return [
        replace(task, edges=tuple(Edge(tasks[other].id, reasons[other]) for other in sorted(reasons)))
        for task, reasons in zip(tasks, graph.edges(nodes, outline.in_order), strict=True)
    ]


def _parallel_groups(outline: Outline) -> list[int | None]:
    """Number the runs of checklist items that are marked `[P]` in one section, or are in one wave."""
    waves = stated.waves(outline.outside)
    groups: list[int | None] = []
    previous: object = None
    for position, raw in enumerate(outline.tasks):
        mark = [section.line for section in raw.sections] if raw.parallel else waves.get(raw.id)
        if mark is None or not outline.checklist:
            groups.append(None)
        else:
            groups.append(groups[-1] if mark == previous else position)
        previous = mark
    return groups


def _describe(raw: RawTask, found: dict[str, list[PlanField]], warnings: list[PlanWarning]) -> PlanTask:
    def text(kind: str) -> str:
        return "\n".join(field.text for field in found.get(kind, []))

    return PlanTask(
        id=raw.id,
        title=raw.title,
        body=markdown.join(raw.lines),
        line=raw.line,
        status=raw.status,
        skills=_skills(text("skills")),
        tier=_tier(found["model"][0], warnings) if "model" in found else 0.0,
        requirements=_requirements(text("requirements")),
        produces=text("produces"),
        consumes=text("consumes"),
        sections=raw.sections,
    )


def _skills(text: str) -> tuple[str, ...]:
    names = []
    for entry in re.split(r"[,;，、\n]| and ", re.sub(r"\([^()]*+\)", "", text)):
        # "superpowers:test-driven-development" is the plugin's spelling of the skill's name.
        if match := re.fullmatch(r"[\s*`@\[-]*+(?:[\w-]++:)?(\w[\w.-]*+)[\s*`\].]*+(?:[—–:-] .*)?", entry):
            names.append(match[1].rstrip("."))
    return tuple(dict.fromkeys(name for name in names if name.lower() != "none"))


def _tier(field: PlanField, warnings: list[PlanWarning]) -> float:
    for word in re.findall(r"[a-z]+", field.value.lower())[:3]:
        for tier, names in _TIERS.items():
            if re.fullmatch(names, word):
                return tier
    if field.line.text.startswith("**"):
        message = (
            f'model "{one_line(field.value, 30)}" is not small, standard or large, '
            "so the task starts on the smallest."
        )
        warnings.append(PlanWarning(field.line.number, "field", message))
    return 0.0


def _requirements(text: str) -> tuple[str, ...]:
    """Cited ids, with ranges such as R2-R4 spelled out."""
    text = re.sub(r"\([^()]*+\)", "", text)
    found: list[str] = []
    one = r"((?:[A-Za-z]{1,5}-?)?)(\d{1,4}+(?:\.\d{1,3}+)*+[a-z]?)\b"
    for prefix, first, _, last in re.findall(rf"(?<![\w.]){one}(?: ?(?:[-–]|\.\.|to) ?{one})?", text):
        numbers = [first, last] if last else [first]
        if first.isdigit() and last.isdigit() and 0 < int(last) - int(first) < 200:
            numbers = [str(n).zfill(len(first)) for n in range(int(first), int(last) + 1)]
        found += [prefix.upper() + number for number in numbers]
    return tuple(dict.fromkeys(found))
