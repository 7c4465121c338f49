"""Find the skills that an idea calls for, among those installed and, with consent, in the directory."""

import re
from pathlib import Path

from orchestrator.agents.design_roles import Triage
from orchestrator.core import design, technologies
from orchestrator.core.errors import OrchestrateError
from orchestrator.core.events import Question
from orchestrator.core.text import one_line
from orchestrator.pipeline.run import Run
from orchestrator.skills.catalog import Catalog
from orchestrator.system import diagnostic_log

_DESIGN_QUERY = "frontend design"
_DESIGN = re.compile(
    r"(?i)\b(ui|ux|user interface|(frontend|web|visual|interface)[ -]design|design system)s?\b"
)
_PLANNING = re.compile(
    r"(?i)\b(architect\w*|requirements|threat|compliance|(data|domain) model\w*|(api|schema) design)\b"
)
_MAX_SEARCHES = 4
_MAX_OFFERS = 6
_MAX_CHOSEN = 6


def choose_skills(run: Run, triage: Triage) -> None:
    progress = run.cycle.progress
    if progress.design.skills_are_chosen:
        return
    concerns = {concern.lower() for concern in triage.concerns}
    may_search = run.config.search_skills and not run.options.yes
    added = _install_some(run, triage, "ui" in concerns) if may_search else []
    context = run.open_step_context()
    if added:
        context.prompts.find_skills()
    catalog = context.prompts.catalog
    queries = (f"{progress.opened.idea}\n{triage.summary}", " ".join(triage.keywords))
    matched = [name for query in queries for name in context.skills.suggest(query)]
    own = context.skills.users_own() if "ui" in concerns else []
    for_design = [skill.name for skill in own if _DESIGN.search(f"{skill.name} {skill.description}")][:3]
    found = [skill for name in dict.fromkeys((*added, *matched)) if (skill := catalog.get(name))][
        :_MAX_CHOSEN
    ]
    for_planning = [skill.name for skill in found if _PLANNING.search(skill.description or "")]
    by_concern = [name for name in ("security", "law") if name in concerns]
    for_implementing = [skill.name for skill in found if skill.name not in for_planning]
    planning = list(dict.fromkeys((*by_concern, *for_design, *for_planning)))
    implementing = list(dict.fromkeys((*for_design, *for_implementing)))
    for purpose, names in (("planning", planning), ("implementing", implementing)):
        if names:
            run.user.tell(f"Skills for {purpose}: {', '.join(names)}")
    for fact in design.skills_chosen(planning, implementing):
        run.cycle.record(fact)


def _install_some(run: Run, triage: Triage, has_interface: bool) -> list[str]:
    progress = run.cycle.progress
    if progress.design.skill_offers is None:
        queries = [*([_DESIGN_QUERY] if has_interface else []), *technologies.among(triage.keywords)]
        run.cycle.record(design.skills_offered(_search(run, queries[:_MAX_SEARCHES])))
    if not (offers := progress.design.skill_offers):
        return []
    listed = "\n".join(
        f"{n}. {address} ({installs:,} installs)" for n, (address, installs) in enumerate(offers, 1)
    )
    text = (
        f"skills.sh has these third-party skills for this stack. Agents would follow what they say.\n{listed}\n"
        "Install which in this project? Give their numbers, `all` or `none`."
    )
    offered = f"(?:{'|'.join(map(str, range(1, len(offers) + 1)))})"
    form = rf"all|no|none|{offered}(?:(?:[, ]| and )+{offered})*"
    question = Question(key="install skills", kind="consent", text=text, recommended="none", form=form)
    words = re.findall(r"\w+", run.ask_once(question).lower())
    from orchestrator.skills.install import Installer  # only needed once the user has been asked

    installer, added = Installer(Path(run.cycle.project.root)), []
    for number, (address, _) in enumerate(offers, 1):
        if words != ["all"] and str(number) not in words:
            continue
        try:
            for outcome in installer.add(address):
                sentences = [f"{outcome.name}: {outcome.status}."]
                if outcome.scripts:
                    sentences.append(f"Scripts, none of them run: {', '.join(outcome.scripts)}")
                run.user.tell(one_line(" ".join((*sentences, *outcome.notes)), 600))
                if outcome.ok:
                    added.append(outcome.name)
        except OrchestrateError as error:
            run.user.tell(f"Carrying on without {address}: {one_line(str(error), 300)}")
    return added


def _search(run: Run, queries: list[str]) -> list[tuple[str, int]]:
    from orchestrator.skills import registry  # loads the HTTP client

    catalog, offers = Catalog.discover(Path(run.cycle.project.root)), {}
    try:
        for query in queries:
            new = [each for each in registry.search(query, limit=5) if not catalog.copies_of(each.name)]
            offers.update({each.address: each.installs for each in new[:2] if each.address})
    except OrchestrateError:
        diagnostic_log.note_ignored("searching the skill directory")
        run.user.tell("The online search for skills failed, so only installed skills are used.")
    return list(offers.items())[:_MAX_OFFERS]
