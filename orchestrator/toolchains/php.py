"""PHP: Composer, PHPUnit, Pest and the static analysers."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import partial

from orchestrator.toolchains.files import Folder, json_with_new_keys, strings, table
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import (
    CommandContext,
    DeclaredScript,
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
    ReportOptions,
    ResultReader,
    junit_by_class,
    lines_matching,
)

_MANIFEST = "composer.json"
_PHPUNIT_SETTINGS = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
_BY_SETTINGS = {
    "phpstan analyse --no-progress": ("phpstan.neon", "phpstan.neon.dist", "phpstan.dist.neon"),
    "psalm": ("psalm.xml", "psalm.xml.dist"),
    "phpcs": ("phpcs.xml", "phpcs.xml.dist", ".phpcs.xml", ".phpcs.xml.dist"),
    "php-cs-fixer fix --dry-run --diff": (".php-cs-fixer.php", ".php-cs-fixer.dist.php"),
    "pint --test": ("pint.json",),
}
_PROGRAMS = r"phpunit|pest|phpstan|psalm|phpcs|php-cs-fixer|pint|parallel-lint"


def _packages(folder: Folder) -> list[str]:
    manifest = folder.json(_MANIFEST)
    return [name for name in (*table(manifest, "require"), *table(manifest, "require-dev")) if "/" in name]


def _autoload(folder: Folder) -> SetupCommand:
    return SetupCommand(folder.path, "composer dump-autoload --no-interaction", only_dependencies=False)


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    checks = [(command, found) for command, names in _BY_SETTINGS.items() if (found := folder.first(*names))]
    runner = "pest" if "pestphp/pest" in _packages(folder) else "phpunit"
    if settings := folder.first(*_PHPUNIT_SETTINGS):
        checks.append((runner, settings))
    elif tests := next((name for name in ("tests", "test") if folder.has_folder(name)), None):
        checks.append((f"{runner} --bootstrap vendor/autoload.php {tests}", _MANIFEST))
    setup = [
        SetupCommand(folder.path, "composer install --no-interaction --no-progress"),
        # The class map lists the project's own files, so it is made again for each commit.
        _autoload(folder),
    ]
    return Subproject(setup, checks)


def _declared(folder: Folder) -> Iterator[DeclaredScript]:
    for name in table(folder.json(_MANIFEST), "scripts"):
        yield DeclaredScript(name, f"composer run-script {shlex.quote(name)}", _MANIFEST)


def _called(folder: Folder, words: Words) -> Sequence[Script] | None:
    operands = [word for word in words[1:] if not word.startswith("-") and word not in ("run", "run-script")]
    scripts = table(folder.json(_MANIFEST), "scripts") if words[0] == "composer" else {}
    if not operands or operands[0] not in scripts:
        return None
    lines = []
    for line in strings(scripts, operands[0]):
        line = re.sub(r"^@(?=php |composer )", "", line).replace("@putenv ", "export ")
        if not line.startswith("Composer\\"):
            lines.append(re.sub(r"^@", "composer run-script ", line))
    text = "\n".join(lines)
    return [Script(operands[0], folder, text, folder.join(_MANIFEST), argument_separator=("--",))]


def _launcher(words: Words) -> Launcher | None:
    if tuple(words[:2]) == ("composer", "exec"):
        return Launcher(2, takes_options=True)
    program = next((index for index, word in enumerate(words) if "vendor/bin/" in word), 0)
    return Launcher(program) if words[0] == "php" and program else None


def _adapt(command: str, context: CommandContext) -> str:
    """Composer puts `vendor/bin` on PATH for its scripts. A project that installs nothing uses the machine's."""
    is_installed = re.match(rf"({_PROGRAMS})\b", command) and _packages(context.project)
    return f"vendor/bin/{command}" if is_installed else command


def _options(words: Words, report: str) -> ReportOptions:
    return ReportOptions(("--log-junit", f"{report}.xml"))


def _counts(output: str) -> Iterator[Counts]:
    for line in lines_matching(
        r"OK \((\d+) tests?, |Tests: (\d+), Assertions: (.*)|No tests executed", output
    ):
        found = {label: int(number) for label, number in re.findall(r"(\w+): (\d+)", line[3] or "")}
        failed = found.get("Failures", 0) + found.get("Errors", 0)
        skipped = found.get("Skipped", 0) + found.get("Incomplete", 0)
        yield Counts(int(line[1] or line[2] or 0) - failed - skipped, failed, skipped)


_DEPENDENCY_KEYS = (
    "require",
    "require-dev",
    "conflict",
    "replace",
    "provide",
    "minimum-stability",
    "prefer-stable",
)
TOOLCHAIN = Toolchain(
    name="php",
    suffixes=(".php",),
    manifests=r"composer\.json",
    download=DownloadRules(
        lists=r"composer\.(json|lock)",
        with_old_code={"composer.json": partial(json_with_new_keys, _DEPENDENCY_KEYS)},
        plain_installs=r"composer install( --(no-interaction|no-progress|prefer-dist))*",
    ),
    builds_during_install=lambda folder, install: [_autoload(folder)],
    install_inputs=r"composer\.lock",
    check_settings=r"(phpunit|phpstan|psalm|phpcs)\..+",
    project=_project,
    tools=(
        Tool(
            "phpunit",
            "test",
            r"(simple-)?phpunit|pest|php artisan test",
            selectors=r"--(testsuite|group)[ =]\S+",
            narrowing="--(group|filter)",
        ),
        Tool("phpstan", "types", not_with=r"--generate-baseline.*"),
        Tool("psalm", "types", not_with=r"--(alter|set-baseline.*)"),
        Tool("phpcs", "lint"),
        Tool("php -l", "lint", r"php -l|parallel-lint"),
        Tool("php-cs-fixer", "format", only_with=r"--dry-run|check"),
        Tool("pint", "format", only_with="--test"),
        Tool("phpcbf", "rewrite"),
        Tool("composer validate", "lint"),
        Tool(
            "composer", "setup", r"composer (install|update|require|config|dump-autoload|self-update|global)"
        ),
    ),
    interpreters="php",
    task_runners=(TaskRunner(_declared, _called),),
    result_readers=(ResultReader("phpunit", _options, read_report=junit_by_class, count=_counts),),
    launcher=_launcher,
    adapt=_adapt,
    ci_variables=("APP_ENV",),
    dependency_folders=("vendor",),
    scratch=(".phpunit.result.cache", ".phpunit.cache", ".php-cs-fixer.cache"),
    shared_output_variables=("COMPOSER_VENDOR_DIR", "COMPOSER_BIN_DIR"),
    home=HomeFiles(
        caches=(PackageCache(".cache/composer", variable="COMPOSER_CACHE_DIR"),),
        settings=(".config/composer/config.json", ".composer/config.json"),
        logins=(".config/composer/auth.json", ".composer/auth.json"),
        moved_by={".config/composer": "COMPOSER_HOME"},
        token_variables="COMPOSER_AUTH",
    ),
)
