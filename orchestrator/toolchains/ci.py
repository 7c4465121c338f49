"""Read the commands that GitHub Actions and GitLab CI run on a pushed branch or a pull request."""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from orchestrator.toolchains import registry, script_names
from orchestrator.toolchains.files import Folder, flag, items, string, strings, table, value_at
from orchestrator.toolchains.model import filled_template
from orchestrator.toolchains.selection import Proposal

MAX_MATRIX_ROWS = 24
_MAX_NESTING = 4
_EXPRESSION = re.compile(r"\$\{\{(.{0,300}?)\}\}")
_OTHER_SYSTEM = r"(?i)windows|macos"
_GITLAB_SETTINGS = ("default", "include", "stages", "variables", "workflow")


def jobs(top: Folder) -> Iterator[list[Proposal]]:
    """Each job's steps, in order. A job with a matrix counts once for each row."""
    workflows = top.at(".github/workflows")
    # The main workflow tends to have the shortest name, and the first way to run a check wins.
    for name in sorted(workflows.names, key=len):
        is_for_something_else = re.match(r"codeql|docs?\b|pages|bench", name)
        is_workflow = name.endswith((".yml", ".yaml"))
        if is_workflow and not is_for_something_else and _runs_on_changes(workflows.yaml(name)):
            yield from _github_jobs(top, workflows.join(name), {}, 0)
    yield from _gitlab_jobs(top)


def _runs_on_changes(workflow: Mapping[str, Any]) -> bool:
    events = table(workflow, "on") or dict.fromkeys(strings(workflow, "on"))
    push = table(events, "push")
    pushes_branches = "push" in events and ("tags" not in push or any("branches" in key for key in push))
    return pushes_branches or "pull_request" in events or "merge_group" in events


def _github_jobs(top: Folder, path: str, inputs: Mapping[str, str], depth: int) -> Iterator[list[Proposal]]:
    workflow = top.yaml(path)
    inputs = {**_default_inputs(table(workflow, "on", "workflow_call")), **inputs}
    for name, job in table(workflow, "jobs").items():
        if not isinstance(job, dict) or _is_left_out(job):
            continue
        deploys = "environment" in job or script_names.publishes(name)
        if deploys or any(map(_checks_out_another_repository, items(job, "steps"))):
            continue
        called = str(job.get("uses", ""))
        if called.startswith("./") and depth < _MAX_NESTING:
            yield from _github_jobs(top, top.join(called), _prefixed("inputs", table(job, "with")), depth + 1)
        defaults = {**table(workflow, "defaults", "run"), **table(job, "defaults", "run")}
        job_defaults = {**defaults, "env": {**table(workflow, "env"), **table(job, "env")}}
        seen = []
        for row in _matrix_rows(table(job, "strategy", "matrix")):
            values = {**inputs, **row, "github.workspace": "$PWD"}
            if not re.search(_OTHER_SYSTEM, _filled(" ".join(strings(job, "runs-on")), values)):
                steps = list(_steps(top, path, items(job, "steps"), job_defaults, values, depth))
                if steps not in seen:
                    seen.append(steps)
                    yield steps


def _checks_out_another_repository(step: Any) -> bool:
    repository = string(step, "with", "repository")
    return "checkout" in string(step, "uses") and bool(repository) and "${{" not in repository


def _steps(
    top: Folder,
    origin: str,
    steps: list[Any],
    defaults: Mapping[str, Any],
    values: Mapping[str, str],
    depth: int,
) -> Iterator[Proposal]:
    for step in steps:
        if not isinstance(step, dict) or _is_left_out(step):
            continue
        settings = {**defaults, **step}
        variables = {**table(defaults, "env"), **table(step, "env")}
        known = {**values, **_filled_each(_prefixed("env", variables), values)}
        action = str(step.get("uses", "")).partition("@")[0]
        if action.startswith("./") and depth < _MAX_NESTING:
            composite = top.at(action).yaml(top.at(action).first("action.yml") or "action.yaml")
            inputs = _filled_each(_prefixed("inputs", table(step, "with")), known)
            inner = {**known, **_default_inputs(composite), **inputs}
            yield from _steps(top, origin, items(composite, "runs", "steps"), {}, inner, depth + 1)
        text = string(step, "run") or _action_command(action, table(step, "with"))
        folder = value_at(step, "with", "working-directory") or settings.get("working-directory", ".")
        path = _filled(str(folder), known).replace("$PWD", ".")
        if text and re.match(r"(ba)?sh\b", str(settings.get("shell", "bash"))) and top.has_folder(path):
            filled = {name: known.get(f"env.{name}", "$") for name in variables}
            yield _proposal(top.at(path), _filled(text, known), origin, filled)


def _proposal(folder: Folder, text: str, origin: str, variables: Mapping[str, str]) -> Proposal:
    """Plain variables are filled into the text. Only those that a toolchain lists are also exported."""
    kept = {name for toolchain in registry.TOOLCHAINS for name in toolchain.ci_variables}
    plain = {name: value for name, value in variables.items() if name.isidentifier() and "$" not in value}
    assignments = {name: f"{name}={shlex.quote(value)}" for name, value in plain.items()}
    exports = tuple(assignment for name, assignment in assignments.items() if name in kept)
    return Proposal("ci", folder, "\n".join((*assignments.values(), text)), origin, exports=exports)


def _is_left_out(job_or_step: Mapping[str, Any]) -> bool:
    """Whether it may fail without failing CI, or does not run for an ordinary change on Linux."""
    condition = str(job_or_step.get("if", ""))
    elsewhere = r"(?i)(==|(?<!!)(contains|startsWith)\([^)]*?,)\s*'(windows|macos|refs/tags|release|schedule)"
    never = r"^(\$\{\{)?\s*(false|failure\(\))"
    return flag(job_or_step, "continue-on-error") or bool(re.search(f"{elsewhere}|{never}", condition))


def _matrix_rows(matrix: Mapping[str, Any]) -> list[dict[str, str]]:
    """Each value appears in some row. All combinations would only repeat the same commands."""
    columns = {name: items(matrix, name) for name in matrix if name not in ("include", "exclude")}
    first = {}
    for name, values in columns.items():
        first[name] = next((each for each in values if not re.search(_OTHER_SYSTEM, string(each))), None)
    rows = [{**first, name: value} for name, values in columns.items() for value in values]
    rows += [{**first, **table(row)} for row in items(matrix, "include")]
    return [_prefixed("matrix", row) for row in rows[:MAX_MATRIX_ROWS]] or [{}]


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, str]:
    """Names as an expression spells them: `matrix.os`, or `matrix.target.os` for a nested value."""
    flat = {f"{prefix}.{name}": value for name, value in values.items()}
    nested = {f"{name}.{key}": each for name, value in flat.items() for key, each in table(value).items()}
    return {name: value for name, value in {**flat, **nested}.items() if isinstance(value, str)}


def _default_inputs(declaration: Mapping[str, Any]) -> dict[str, str]:
    inputs = table(declaration, "inputs")
    return _prefixed("inputs", {name: value_at(inputs, name, "default") for name in inputs})


def _filled(text: str, values: Mapping[str, str]) -> str:
    """An expression that we cannot work out becomes a shell variable, which keeps its command from being adopted."""
    return _EXPRESSION.sub(lambda found: values.get(found[1].strip(), "$CI_EXPRESSION"), text)


def _filled_each(texts: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    return {name: _filled(text, values) for name, text in texts.items()}


def _action_command(action: str, inputs: Mapping[str, Any]) -> str:
    for toolchain in registry.TOOLCHAINS:
        if template := toolchain.ci_actions.get(action):
            return filled_template(template, {name: string(value) for name, value in inputs.items()})
    return ""


def _gitlab_jobs(top: Folder) -> Iterator[list[Proposal]]:
    origin = ".gitlab-ci.yml"
    settings = top.yaml(origin)
    for name in settings:
        job = _with_inherited(table(settings, name), settings, 0)
        if name.startswith(".") or name in _GITLAB_SETTINGS or "script" not in job:
            continue
        is_optional = flag(job, "allow_failure") or job.get("when") in ("manual", "never")
        deploys = "environment" in job or script_names.publishes(f"{name} {string(job, 'stage')}")
        if not is_optional and not deploys and "tags" not in strings(job, "only"):
            inherited = {**settings, **table(settings, "default"), **job}
            lines = [*_script_lines(inherited, "before_script"), *_script_lines(job, "script")]
            variables = {**table(settings, "variables"), **table(job, "variables")}
            plain = {name: value for name, value in variables.items() if isinstance(value, str)}
            yield [_proposal(top, "\n".join(lines), origin, plain)]


def _with_inherited(job: dict[str, Any], settings: Mapping[str, Any], depth: int) -> dict[str, Any]:
    parents = [table(settings, name) for name in strings(job, "extends")] + list(map(table, items(job, "<<")))
    merged: dict[str, Any] = {}
    for parent in parents[:_MAX_NESTING] if depth < _MAX_NESTING else ():
        merged |= _with_inherited(parent, settings, depth + 1)
    return merged | job


def _script_lines(job: Mapping[str, Any], key: str) -> Iterator[str]:
    """A YAML anchor puts one list of lines inside another."""
    return itertools.chain.from_iterable(strings(each) for each in items(job, key))
