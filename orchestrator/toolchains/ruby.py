"""Ruby: Bundler, Rake, Minitest, RSpec and RuboCop."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.files import Folder, items, table
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import (
    CommandContext,
    DownloadRules,
    Launcher,
    Script,
    SetupCommand,
    Subproject,
    TaskRunner,
    Tool,
    Toolchain,
    Words,
)
from orchestrator.toolchains.reports import (
    Counts,
    Outcome,
    ReportedTest,
    ReportOptions,
    ResultReader,
    labelled_counts,
    lines_matching,
)

# Gems that the machine already has are enough. Any others go into the tree, where Bundler's settings then point.
_INSTALL = "(bundle check || (bundle config set --local path vendor/bundle && bundle install --quiet))"
_RAKE_TASKS = {"spec": "rspec", "rubocop": "rubocop", "standard": "standardrb"}
_LOAD_TESTS = 'Dir["test/**/{*_test,test_*}.rb"].sort.each { |file| require "./#{file}" }'
_RUN_MINITEST = f"ruby -Ilib -Itest -e '{_LOAD_TESTS}' -- -v"
_LETTERS: dict[str, Outcome] = {
    **dict.fromkeys(".N", "passed"),
    **dict.fromkeys("FE", "failed"),
    **dict.fromkeys("SPO", "skipped"),
}
_RSPEC_OUTCOMES: dict[str, Outcome] = {"passed": "passed", "pending": "skipped"}


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    origin = folder.first("Gemfile", "Rakefile") or ""
    checks = []
    if folder.matching(r"spec/.*_spec\.rb"):
        checks.append(("rspec", origin))
    if folder.matching(r"test/(.*_test|(.*/)?test_.*)\.rb"):
        has_task = re.search(r"TestTask|task\W+test\b", folder.text("Rakefile"))
        rails = "ruby bin/rails test" if folder.has("bin/rails") else ""
        checks.append((rails or ("rake test" if has_task else _RUN_MINITEST), origin))
    if folder.has(".standard.yml"):
        checks.append(("standardrb", ".standard.yml"))
    elif folder.has(".rubocop.yml"):
        checks.append(("rubocop", ".rubocop.yml"))
    return Subproject([SetupCommand(folder.path, _INSTALL)] if folder.has("Gemfile") else (), checks)


def _launcher(words: Words) -> Launcher | None:
    return Launcher(2) if tuple(words[:2]) == ("bundle", "exec") else None


def _adapt(command: str, context: CommandContext) -> str:
    needs_bundler = context.project.has("Gemfile") and re.match(
        r"(rspec|rake|ruby|rubocop|standardrb)\b", command
    )
    return f"bundle exec {command}" if needs_bundler else command


def _called_by_rake(folder: Folder, words: Words) -> Sequence[Script] | None:
    """A Rakefile is a program, so only its default task and the tasks that libraries define are followed."""
    tasks = [word for word in words[1:] if not word.startswith("-")]
    if words[0] != "rake" or tasks == ["test"] or not folder.has("Rakefile"):
        return None
    if tasks in ([], ["default"]):
        lists = re.findall(r"(?m)^\s*task\W+default\W+(?:%[iw]\W)?(.*?)(?: do)?$", folder.text("Rakefile"))
        tasks = [name for each in lists for name in re.findall(r"\w[\w:]*", each)]
    elif len(tasks) == 1 and tasks[0] not in _RAKE_TASKS:
        return None
    text = "\n".join(_RAKE_TASKS.get(task) or f"rake {task}" for task in tasks)
    return [Script("", folder, text, folder.join("Rakefile"), must_split=True)]


def _minitest_options(words: Words, report: str) -> ReportOptions:
    if words[0] == "rake":
        # Rake::TestTask reads the first variable, and Minitest::TestTask the second.
        return ReportOptions(variables={"TESTOPTS": "-v", "A": "-v"})
    return ReportOptions(() if "-v" in words else ("-v",))


def _minitest_tests(output: str) -> Iterator[ReportedTest]:
    # What a test prints comes between its name and its result.
    name = ""
    for line in output.split("\n"):
        if start := re.match(r"(\S[^#]*#test_.*?) = ", line):
            name = start[1]
        if name and (end := re.search(r"\d+\.\d\d s = ([.SFE])$", line)):
            yield ReportedTest(name, _LETTERS[end[1]])
            name = ""


def _test_unit_tests(output: str) -> Iterator[ReportedTest]:
    """test-unit lists each test under its class. It ends the line of a failure with the failure's letter."""
    test_class = ""
    for line in lines_matching(
        r"([A-Z][\w:]*): $| +(test\S*(?: .*?)?):\s*\t([.FEPON])(?:: \([\d.]+\))?$", output
    ):
        if line[1]:
            test_class = line[1]
        else:
            yield ReportedTest(f"{test_class}#{line[2]}", _LETTERS[line[3]])


def _minitest_counts(output: str) -> Iterator[Counts]:
    """test-unit prints the same summary, with other words for a skip."""
    for line in lines_matching(r"(\d+) (?:runs|tests), \d+ assertions, (.*)", output):
        found = labelled_counts(line[2], "passes", "failures|errors", "skips|pendings|omissions")
        yield Counts(int(line[1]) - found.failed - found.skipped, found.failed, found.skipped)


def _rspec_options(words: Words, report: str) -> ReportOptions:
    return ReportOptions(
        variables={"SPEC_OPTS": f"--format progress --format json --out {shlex.quote(report)}.json"}
    )


def _read_rspec(report: bytes) -> Iterator[ReportedTest]:
    for example in map(table, items(json.loads(report), "examples")):
        file = str(example.get("file_path", "")).removeprefix("./")
        # An example with no description is named after its last expectation, which may hold an address.
        name = re.sub(r"0x[0-9a-f]+|:\d+$", "", str(example.get("full_description")))
        yield ReportedTest(
            f"{file} > {name}", _RSPEC_OUTCOMES.get(str(example.get("status")), "failed"), file
        )


def _rspec_counts(output: str) -> Iterator[Counts]:
    for line in lines_matching(r"(\d+) examples?, (\d+ failures?.*)", output):
        found = labelled_counts(line[2], "passes", "failures?|errors?", "pending")
        yield Counts(max(int(line[1]) - found.failed - found.skipped, 0), found.failed, found.skipped)


TOOLCHAIN = Toolchain(
    name="ruby",
    suffixes=(".rb",),
    manifests=r"Gemfile|[^/]+\.gemspec",
    install_inputs=r"Gemfile\.lock|\.ruby-version",
    needs_manifest=False,
    check_settings=r"\.rspec|\.rubocop.*\.yml",
    project=_project,
    download=DownloadRules(plain_installs=r"bundle install( --quiet)?"),
    tools=(
        Tool("rspec", "test"),
        Tool("minitest", "test", r"rake test$|(ruby )?(\./)?(bin/)?rails test|ruby -Ilib -Itest -e Dir\S+"),
        Tool("rubocop", "lint", not_with=r"-[aAx]"),
        Tool("standardrb", "lint"),
        Tool("sorbet", "types", r"srb tc|steep check"),
        Tool("bundle", "setup", r"bundle( (install|config|check|update).*)?$|gem (install|update)"),
        Tool("gem push", "publish", r"gem push|rake release"),
    ),
    interpreters="ruby",
    task_runners=(TaskRunner(lambda folder: (), _called_by_rake),),
    result_readers=(
        ResultReader(
            "minitest",
            _minitest_options,
            read_output=lambda output: (*_minitest_tests(output), *_test_unit_tests(output)),
            count=_minitest_counts,
        ),
        ResultReader("rspec", _rspec_options, read_report=_read_rspec, count=_rspec_counts),
    ),
    launcher=_launcher,
    adapt=_adapt,
    ci_variables=("RAILS_ENV",),
    dependency_folders=("vendor/bundle", ".bundle"),
    shared_output_variables=("BUNDLE_GEMFILE", "BUNDLE_PATH"),
    home=HomeFiles(
        caches=(PackageCache(".bundle/cache"), PackageCache(".cache/gem")),
        settings=(".gemrc",),
        logins=(".bundle/config",),
        sought_upwards=".ruby-version .rubocop.yml",
        installed=(".gem/ruby", ".local/share/gem/ruby", ".rubies", ".rbenv"),
        path_variables="GEM_(HOME|PATH)|RBENV_ROOT",
        token_variables="BUNDLE_.*",
    ),
)
