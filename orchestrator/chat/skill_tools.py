"""The skill tools, under the names that the opencode-agent-skills and opencode-skills plugins gave them."""

import re
import shlex
from fnmatch import fnmatchcase
from functools import partial

from orchestrator.chat.skill_library import SkillLibrary
from orchestrator.chat.tools import TEXT, TEXTS, ChatTool, ChatToolCall, NeededPermission, schema, tagged
from orchestrator.core.errors import Refused
from orchestrator.core.text import clip, one_line
from orchestrator.opencode import tools
from orchestrator.skills.skill import RUN_SECONDS, Skill
from orchestrator.system import diagnostic_log

_LISTED = 60
_OUTPUT_LIMIT = 30_000
_TOOL_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")  # providers reject a whole request over one other name


class SkillTools:
    """The tools that list and load skills, read their files and run their scripts."""

    def __init__(self, library: SkillLibrary) -> None:
        self._library = library

    def general(self) -> dict[str, ChatTool]:
        return {
            "get_available_skills": ChatTool(
                "List skills, including those not shown elsewhere. `query` is words or a * pattern.",
                schema(query=TEXT),
                self._list,
            ),
            "use_skill": ChatTool(
                "Load a skill's instructions by name. They stay in force for the session.",
                schema({"skill": TEXT}),
                self._use,
                self._may_load,
            ),
            "read_skill_file": ChatTool(
                "Read a file in a skill's folder.",
                schema({"skill": TEXT, "filename": TEXT}),
                lambda call: tagged("skill-file", self._skill(call).read(call.arguments["filename"])),
                self._may_load,
            ),
            "run_skill_script": ChatTool(
                "Run one of a skill's scripts, in its folder.",
                schema({"skill": TEXT, "script": TEXT}, arguments=TEXTS),
                self._run,
                self._may_run,
            ),
        }

    def tool_for_each_skill(self) -> dict[str, ChatTool]:

        # No agent's rules apply yet: OpenCode hides the tools that one may not use.
        return {
            skill.tool_name: ChatTool(
                one_line(skill.description, 1024),
                schema(),
                partial(self._use, name=str(skill.folder)),
                partial(self._may_load, name=str(skill.folder)),
            )
            for skill in reversed(self._library.catalog("").copies)
            if skill.offered and _TOOL_NAME.fullmatch(skill.tool_name)
        }

    def _skill(self, call: ChatToolCall, name: str | None = None) -> Skill:
        return self._library.catalog(call.agent).find(name or call.arguments["skill"])

    def _list(self, call: ChatToolCall) -> str:
        catalog, query = self._library.catalog(call.agent), call.arguments.get("query", "").strip().lower()
        patterns = [f"*{each.strip('^$ ').replace('.*', '*')}*" for each in query[:200].split("|")]
        found = [
            skill
            for skill in catalog.skills
            if any(fnmatchcase(f"{skill.name} {skill.description}".lower(), each) for each in patterns)
        ] or [catalog.find(name) for name in self._library.matcher(catalog).match(query).ranked]
        if not found:
            return f"No skill fits {one_line(query)}. Leave out `query` to see all {len(catalog.skills)}."
        lines = []
        for skill in found[:_LISTED]:
            try:
                scripts = ", ".join(skill.scripts())
            except Refused:
                diagnostic_log.note_ignored("listing a skill's scripts")
                scripts = ""  # one skill with too many files must not hide the rest
            about = one_line(skill.description, 300) + (f" [scripts: {one_line(scripts)}]" if scripts else "")
            lines.append(f"{one_line(skill.name)} ({skill.scope}): {about}")
        if rest := found[_LISTED:]:
            lines.append(
                f"And {len(rest)} more: {clip(', '.join(skill.name for skill in rest), _OUTPUT_LIMIT)}"
            )
        return "\n".join(lines)

    def _use(self, call: ChatToolCall, name: str | None = None) -> str:
        skill = self._skill(call, name)
        text = self._library.full_text(skill)
        call.session.memory.loaded[skill.name] = [str(skill.folder), call.id]
        return text

    def _run(self, call: ChatToolCall) -> str:

        script = call.arguments["script"]
        done = self._skill(call).run(script, call.arguments.get("arguments", ()), stop=call.stop)
        output = clip(done.output, _OUTPUT_LIMIT)
        if done.timed_out:
            raise Refused(f"{script} was stopped after {RUN_SECONDS:g} s. The shell allows longer.\n{output}")
        return f"Exit code {done.code}.\n{output}" if done.code else output or "It printed nothing."

    def _may_load(self, call: ChatToolCall, name: str | None = None) -> list[NeededPermission]:

        skill = self._skill(call, name)
        needed = [NeededPermission(tools.SKILL, skill.name, skill.name)]
        if name:
            needed.append(NeededPermission(skill.tool_name))
        return needed

    def _may_run(self, call: ChatToolCall) -> list[NeededPermission]:
        """The user's rules see the command that a shell would have been given."""
        skill = self._skill(call)
        script = skill.script_path(call.arguments["script"]).replace("\0", "")
        program = shlex.quote(str((skill.folder / script).resolve()))
        command = " ".join((program, *map(shlex.quote, call.arguments.get("arguments", ()))))
        return [*self._may_load(call), NeededPermission(tools.SHELL, command, f"{program} *")]
