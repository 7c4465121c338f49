"""Ask test runners for machine-readable results, and read each test's outcome from them.

request = results.request_reports(command, files, read, report_folder, os.environ)
# Write `request.files` into the report folder, delete what `request.tree_reports` match, and run
# `request.command` with `request.variables` added to the environment.
found = results.read(printable(output), reports, root)
"""

import itertools
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from orchestrator.toolchains import calls, registry
from orchestrator.toolchains.calls import ProgramCall
from orchestrator.toolchains.files import FileTree, Host
from orchestrator.toolchains.reports import TAP, Outcome, ReportedTest, ResultReader

_MAX_LINE = 2000
_ANY_HOST = Host(find_program=lambda name: name)
_READERS = {reader.tool: reader for toolchain in registry.TOOLCHAINS for reader in toolchain.result_readers}


@dataclass(frozen=True)
class ReportRequest:
    """How to run a test command so that its runners write reports."""

    command: str
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Helpers to write into the report folder first, by name."""
    tree_reports: tuple[str, ...] = ()
    """Globs, from the top of the tree, for reports that a runner will write there rather than in the folder."""


@dataclass(frozen=True)
class RunResults:
    """What the runners reported in one run. It says nothing about the exit code, which counts as well."""

    evidence: Literal["tests", "counts", "unreadable"]
    """`tests`: every test that was counted is in `outcomes`. `counts`: some or all are only in the totals.
    `unreadable`: there is neither a report nor a summary, or a report is damaged."""
    outcomes: Mapping[str, Outcome]
    """By an id that stays the same between runs and between trees. It is unique within one command."""
    files: Mapping[str, str]
    """The file of each test whose runner names one, relative to the folder in which the runner ran."""
    passed: int
    failed: int
    skipped: int
    output: str
    """The output, with any machine format turned back into text for people."""

    @property
    def failures(self) -> tuple[str, ...]:
        return tuple(name for name, outcome in self.outcomes.items() if outcome == "failed")

    @property
    def has_unnamed_failures(self) -> bool:
        """If so, comparing `failures` with those of another run proves nothing."""
        return self.failed > len(self.failures)

    @property
    def nothing_ran(self) -> bool:
        """A runner said that it had no tests, or skipped them all."""
        return self.evidence != "unreadable" and not self.passed and not self.failed


def request_reports(
    command: str,
    files: Collection[str],
    read: Callable[[str], str],
    report_folder: str,
    environment: Mapping[str, str],
) -> ReportRequest:
    """`command` runs at the top of the tree that `files` and `read` describe. `report_folder` is absolute."""
    insertions: list[tuple[int, str]] = []
    variables: dict[str, str] = {}
    helpers: dict[str, str] = {}
    globs: list[str] = []
    numbers = itertools.count()
    for line in calls.follow(command, FileTree(files, read, _ANY_HOST).folder(""), "test"):
        for outer in line.calls:
            for call, reader, separator in _runner_calls(outer, () if line.statement.is_verbatim else None):
                options = reader.options(
                    call.command.words, f"{report_folder}/{_stem(reader)}-{next(numbers)}"
                )
                helpers |= options.files
                globs += map(call.folder.join, options.tree_reports)
                if options.arguments and separator is not None and outer.typed.ends:
                    insertions.append((_argument_place(outer), shlex.join((*separator, *options.arguments))))
                else:
                    variables |= options.variables
    for place, arguments in sorted(insertions, reverse=True):
        command = f"{command[:place]} {arguments}{command[place:]}"
    merged = {name: _added_to(name, value, environment) for name, value in variables.items()}
    return ReportRequest(command, merged, helpers, tuple(dict.fromkeys(globs)))


def _runner_calls(
    call: ProgramCall, separator: tuple[str, ...] | None
) -> Iterator[tuple[ProgramCall, ResultReader, tuple[str, ...] | None]]:
    """Each test runner under `call`, with the words that pass arguments on to it, or None if nothing does."""
    if not call.takes_arguments:
        separator = None
    if call.tool and call.tool.name in _READERS:
        yield call, _READERS[call.tool.name], separator
    elif call.effect == "own" and call.toolchain:
        yield from (
            (call, each, None) for each in call.toolchain.result_readers if each.works_behind_programs
        )
    for followed in call.scripts:
        passing = followed.script.argument_separator
        if passing is not None and "--" in call.command.words:
            passing = ()
        for line in followed.lines:
            is_last = line is followed.lines[-1] and not line.statement.operators
            for inner in line.calls:
                is_past_options = not inner.scripts and "--" in inner.command.words
                if is_last and separator is not None and passing is not None and not is_past_options:
                    yield from _runner_calls(inner, (*separator, *passing))
                else:
                    yield from _runner_calls(inner, None)


def _argument_place(call: ProgramCall) -> int:
    """After the last word, or before a runner's own `--`, after which it reads no options."""
    words = call.command.words
    return call.command.ends[words.index("--") - 1 if "--" in words and not call.scripts else -1]


def _added_to(name: str, value: str, environment: Mapping[str, str]) -> str:
    separator = ":" if name.endswith("PATH") else " "
    return separator.join(filter(None, (value, environment.get(name))))


def _stem(reader: ResultReader) -> str:
    return re.sub(r"\W+", "_", reader.tool)


def read(output: str, reports: Mapping[str, bytes], root: str) -> RunResults:
    """Read one run.

    `output` is all that it printed, without terminal escapes. `reports` holds, by path, every file in the report
    folder and every match of `tree_reports`. `root` is the tree's absolute path, which is taken out of ids.
    """
    tests: list[ReportedTest] = []
    totals: Counter[Outcome] = Counter()
    has_evidence = is_damaged = False
    readable = output
    for reader in _READERS.values():
        readable = reader.readable(readable)
    text = "\n".join(line[:_MAX_LINE] for line in output.split("\n"))
    for reader in (*_READERS.values(), TAP):
        pattern = reader.report_names or rf"(^|/){_stem(reader)}-\d+\.\w+$"
        own_reports = [reports[path] for path in sorted(reports) if re.search(pattern, path)]
        reported: list[ReportedTest] = []
        for report in own_reports:
            try:
                reported += reader.read_report(report)
            except (ValueError, RecursionError):
                is_damaged = True
        found = _with_printed(reported, reader.read_output(text))
        summaries = list(reader.count(text))
        counted: Counter[Outcome] = Counter()
        for each in summaries:
            counted.update({"passed": each.passed, "failed": each.failed, "skipped": each.skipped})
        tests += found
        # A report may cover only one of several runs, so whichever source says more counts.
        totals += Counter(test.outcome for test in found) | counted
        has_evidence = has_evidence or bool(own_reports or found or summaries)
    named = _by_unique_id(tests, root)
    evidence: Literal["tests", "counts", "unreadable"] = "unreadable"
    if has_evidence and not is_damaged:
        evidence = "tests" if len(named) >= totals["passed"] + totals["failed"] else "counts"
    return RunResults(
        evidence=evidence,
        outcomes={name: test.outcome for name, test in named.items()},
        files={name: test.file.removeprefix(f"{root}/") for name, test in named.items() if test.file},
        passed=totals["passed"],
        failed=totals["failed"],
        skipped=totals["skipped"],
        output=readable,
    )


def _with_printed(reported: list[ReportedTest], printed: Iterable[ReportedTest]) -> list[ReportedTest]:
    """The output adds what the reports lack, such as subtests, and corrects what they get wrong."""
    known = {(test.id, test.outcome) for test in reported}
    added = [test for test in printed if (test.id, test.outcome) not in known]
    corrected = {test.id for test in added}
    return [test for test in reported if test.id not in corrected] + added


def _by_unique_id(tests: Iterable[ReportedTest], root: str) -> dict[str, ReportedTest]:
    """Tests that share a name are numbered, so that a new failure cannot pass for an old one."""
    named: dict[str, ReportedTest] = {}
    seen: Counter[str] = Counter()
    for test in tests:
        name = test.id.replace(f"{root}/", "")
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} #{seen[name]}"] = test
    return dict(sorted(named.items()))
