"""JavaScript and TypeScript: npm, pnpm, Yarn and Bun, and the tools that their scripts run."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from orchestrator.toolchains import shell
from orchestrator.toolchains.files import Folder, json_with_new_keys
from orchestrator.toolchains.home_files import HomeFiles, PackageCache
from orchestrator.toolchains.model import (
    CommandContext,
    DownloadRules,
    Launcher,
    Subproject,
    Tool,
    Toolchain,
    Words,
)
from orchestrator.toolchains.node import packages, runners, scripts

_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_UPDATES_SNAPSHOTS = r"-u|--ci=false"
_CONFIGS = r"(-c|-p|--config|--project|--selectProjects|--env)[ =]\S+"
_MANAGER = r"(npm|pnpm|yarn|bun)"

_ON_PATH = ("node", "npm", "npx", "bunx", "deno", "make", "bash", "sh", "just", "task")

_TOOLS = (
    Tool("node --test", "test", r"(node|tsx)( \S+)*? --test", not_with="--test-update-snapshots"),
    Tool("bun test", "test", not_with=_UPDATES_SNAPSHOTS),
    Tool("watcher", "unsuitable", r"vitest (watch|dev|bench)|(tsc|rollup|webpack|mocha)\b.* -w|nodemon"),
    Tool(
        "jest",
        "test",
        r"jest|(react-scripts|craco) test|node .*/jest(\.js)?",
        not_with=_UPDATES_SNAPSHOTS,
        selectors=_CONFIGS,
    ),
    Tool("vitest types", "types", r"vitest.* --typecheck\.only"),
    Tool("vitest", "test", not_with=_UPDATES_SNAPSHOTS, selectors=_CONFIGS),
    Tool("mocha", "test", r"_?mocha|ts-mocha"),
    Tool("ava", "test", not_with=_UPDATES_SNAPSHOTS),
    Tool("tap", "test", r"tap|tape|uvu|jasmine|borp|qunit|lab|deno test"),
    Tool(
        "browser",
        "unsuitable",
        r"playwright|cypress|karma|wdio|testcafe|(next|vite|astro) (dev|start|preview)",
    ),
    Tool("tsc", "types", r"(tsc|vue-tsc|tsgo).* --noEmit", selectors=_CONFIGS, covers_subfolders=False),
    Tool("tsc", "build", r"tsc|vue-tsc|tsgo", selectors=_CONFIGS, covers_subfolders=False),
    Tool("type tests", "types", r"tsd|tstyche|svelte-check|astro check|flow check", covers_subfolders=False),
    Tool("eslint", "lint", r"eslint|(next|ng|vue-cli-service|expo) lint"),
    Tool("biome", "lint", r"biome (check|ci|lint)", not_with="--apply-unsafe"),
    Tool("biome format", "format"),
    *(
        Tool(name, "lint")
        for name in ("xo", "standard", "oxlint", "stylelint", "jshint", "tslint", "knip", "publint", "attw")
    ),
    Tool("markdownlint", "lint", r"markdownlint(-cli2)?"),
    Tool("node --check", "lint", r"node (--check|-c)"),
    Tool("prettier", "format", only_with=r"--check|-c|--list-different|-l", not_with="-w"),
    Tool("oxfmt", "format", only_with="--check"),
    Tool("dprint", "format", only_with="check"),
    Tool(
        "bundler",
        "build",
        r"(vite|next|nuxt|astro|ng|nest|bun|parcel|react-scripts|remix) build"
        r"|tsup|tsdown|unbuild|rollup|webpack|esbuild|babel|swc|microbundle|bunchee|pkgroll|tshy",
        selectors=r"\S+",
        covers_subfolders=False,
    ),
    Tool(
        "rimraf",
        "helper",
        r"rimraf|del|del-cli|premove|shx (rm|mv|mkdir|touch|chmod)",
        changes_operands=slice(None),
    ),
    Tool("copy", "helper", r"shx cp", changes_operands=slice(-1, None)),
    Tool("coverage report", "helper", r"(nyc|c8) (report|check-coverage)|mkdirp|cpy|copyfiles"),
    Tool(
        "publisher",
        "publish",
        rf"{_MANAGER} (npm )?(publish|version)|(lerna|changeset) (publish|version)|semantic-release|release-it|np"
        r"|bumpp|standard-version|gh-pages|vercel|netlify|wrangler|firebase|surge|serverless|sls|cdk|sst|eas|jsr"
        r"|chromatic|pkg-pr-new|vsce|now",
    ),
    Tool("install", "setup", rf"{_MANAGER} (ci|i|install|add|config|set|link|rebuild)|yarn( -.*)?$|corepack"),
)

_LINTERS = {
    "eslint": ("eslint .", r"eslint\.config\.\w+|\.eslintrc(\.\w+)?"),
    "@biomejs/biome": ("biome check .", r"biome\.jsonc?"),
    "prettier": ("prettier --check .", r"\.prettierrc(\.\w+)?|prettier\.config\.\w+"),
    "typescript": ("tsc --noEmit", r"tsconfig\.json"),
}
_TEST_RUNNERS = {"vitest": "vitest run", "jest": "jest", "mocha": "mocha", "ava": "ava"}


def _project(folder: Folder, ci_installs: Sequence[Words]) -> Subproject:
    workspace = packages.workspace_of(folder)
    checks = list(_standard_checks(folder))
    if workspace != folder:
        return Subproject(checks=checks, workspace=workspace)
    return Subproject(list(packages.setup(folder)), checks, members=packages.members(folder))


def _standard_checks(folder: Folder) -> Iterator[tuple[str, str]]:
    for package, (command, pattern) in _LINTERS.items():
        settings = next((name for name in folder.names if re.fullmatch(pattern, name)), None)
        if settings and packages.depends_on(folder, package):
            # A tsconfig.json that only refers to others checks nothing by itself.
            refers = package == "typescript" and '"references"' in folder.text(settings)
            yield "tsc --build" if refers else command, settings
    own_files = packages.own_files(folder)
    tests = [
        name
        for name in own_files
        if re.search(r"(^|[./_-])(tests?|spec)[./_-]", name) and name.endswith(_SUFFIXES)
    ]
    runner = next(
        (command for name, command in _TEST_RUNNERS.items() if packages.depends_on(folder, name)), None
    )
    if not tests:
        return
    if any("bun:test" in folder.text(name) for name in tests[:20]):
        yield "bun test", packages.MANIFEST
    elif runner:
        yield runner, packages.MANIFEST
    elif any(re.search(r"\.test\.[cm]?js$", name) or "node:test" in folder.text(name) for name in tests[:20]):
        yield "node --test", tests[0]


def _launcher(words: Words) -> Launcher | None:
    if words[0] in ("npx", "bunx", "pnpx"):
        return Launcher(shell.first_operand(words, 1, "-p --package"))
    if words[0] in ("npm", "pnpm", "yarn") and tuple(words[1:2]) == ("exec",):
        program = shell.first_operand(words, 2)
        return Launcher(program, takes_options=words[0] == "npm" and "--" not in words[:program])
    if words[0] in ("c8", "nyc") and not {"report", "check-coverage"} & set(words[1:2]):
        with_value = (
            "-r --reporter --lines --branches --functions --statements -x --exclude -n --include --require"
        )
        return Launcher(shell.first_operand(words, 1, with_value))
    if words[0] == "cross-env":
        return Launcher(
            next((index for index in range(1, len(words)) if "=" not in words[index]), len(words))
        )
    if words[0] == "dotenv" and "--" in words:
        return Launcher(list(words).index("--") + 1)
    return None


def _adapt(command: str, context: CommandContext) -> str:
    """Run the project's package manager at its pinned version, and its tools from its own packages."""
    program, _, rest = command.partition(" ")
    if program == "pnpm":
        rest = re.sub(r"^test(?= |$)", "run test", rest)  # so that it passes our options on to the runner
    if program in ("pnpm", "yarn", "bun"):
        return f"{packages.program(context.project, program)} {rest}"
    if program in _ON_PATH or "/" in program:
        return command
    is_tool = any(re.match(rf"({tool.starts or tool.name})( |$)", command) for tool in _TOOLS)
    if not (is_tool or _launcher(command.split()) or packages.provides_program(context.folder, program)):
        return command
    # Only Yarn can find a program that it has not unpacked into node_modules.
    if packages.manager(context.project) == "yarn":
        return f"{packages.program(context.project, 'yarn')} {command}"
    return f"npx --no -- {command}"


TOOLCHAIN = Toolchain(
    name="node",
    suffixes=_SUFFIXES,
    manifests=r"package\.json",
    download=DownloadRules(
        lists=r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|(yarn|bun)\.lockb?",
        with_old_code={packages.MANIFEST: partial(json_with_new_keys, packages.DEPENDENCY_KEYS)},
        built_when_downloaded=packages.built_when_downloaded,
        without_code={"npm_config_ignore_scripts": "true", "YARN_ENABLE_SCRIPTS": "0"},
        lines_without_code={".yarnrc": "ignore-scripts true"},  # Yarn 2 would reject Yarn 1's variable
        offline={"npm_config_offline": "true"},
        with_linked_caches=dict.fromkeys(
            ("npm_config_package_import_method", "pnpm_config_package_import_method"), "copy"
        ),
        plain_installs=r"(npm|pnpm|yarn|bun)( (ci|i|install))?( --(no-(audit|fund|package-lock|lockfile|save)"
        r"|frozen-lockfile|immutable|legacy-peer-deps|ignore-scripts|prefer-offline|silent))*",
    ),
    builds_during_install=packages.builds_during_install,
    reinstalled_folders=("node_modules",),
    install_inputs=(
        r"package-lock\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|yarn\.lock|bun\.lockb?"
        r"|\.npmrc|\.yarnrc(\.yml)?|bunfig\.toml|\.pnpmfile\.cjs|patches/[^/]+\.patch"
    ),
    check_settings=(
        r"(jest|vite|vitest|karma|playwright|ava|eslint|prettier|stylelint|babel)\.(config|conf|setup|workspace)\..+"
        r"|setupTests\.\w+|\.(mocha|eslint|prettier|stylelint|nyc|c8|oxlint)rc(\.\w+)?|\.(eslint|prettier)ignore"
        r"|[jt]sconfig.*\.json|biome\.jsonc?|bunfig\.toml|\.npmrc"
    ),
    with_old_settings={packages.MANIFEST: packages.with_old_settings},
    local_dependencies={packages.MANIFEST: '"file:'},
    needs_manifest=False,
    project=_project,
    tools=_TOOLS,
    interpreters=r"node|tsx|ts-node|bun|zx|esno|jiti",
    task_runners=(scripts.PACKAGE_SCRIPTS,),
    result_readers=runners.READERS,
    launcher=_launcher,
    declares_program=packages.provides_program,
    adapt=_adapt,
    ci_variables=("NODE_ENV", "NODE_OPTIONS"),
    dependency_folders=(
        "node_modules",
        ".pnp.cjs",
        ".pnp.loader.mjs",
        ".yarn/unplugged",
        ".yarn/install-state.gz",
    ),
    installed_packages={"node_modules": "[!.]*"},
    build_output=(
        "dist",
        "build",
        "coverage",
        ".next",
        ".turbo",
        ".nx",
        "node_modules/.cache",
        "node_modules/.vite",
    ),
    scratch=("node_modules", "*.tsbuildinfo", ".pnpm-store", ".eslintcache", ".nyc_output"),
    shared_output_variables=("NODE_PATH", "TURBO_CACHE_DIR", "NX_CACHE_DIRECTORY"),
    # Both would replay a result that another worktree stored.
    fixed_variables={"TURBO_FORCE": "true", "NX_SKIP_NX_CACHE": "true", "NX_DAEMON": "false"},
    home=HomeFiles(
        caches=(
            PackageCache(".npm/_cacache", rewritten=("index-*", "_*")),
            PackageCache(".cache/node-gyp", used_in_place=True, packages=("*",)),
            PackageCache(
                ".cache/node/corepack",
                variable="COREPACK_HOME",
                used_in_place=True,
                packages=("v1/*/*",),
                rewritten=("*.json",),
            ),
            PackageCache(".cache/yarn", packages=("v*/npm-*",)),
            PackageCache(".yarn/berry/cache", used_in_place=True),
            PackageCache(".cache/pnpm"),
            PackageCache(
                ".local/share/pnpm/store",
                variable="npm_config_store_dir",
                no_variable_with="package-lock.json",
                rewritten=("v*/index.db*",),
                left_out=("v*/projects",),
            ),
            PackageCache(".bun/install/cache", variable="BUN_INSTALL_CACHE_DIR", packages=("*@@*",)),
            PackageCache(
                ".cache/ms-playwright",
                variable="PLAYWRIGHT_BROWSERS_PATH",
                used_in_place=True,
                packages=("*-*",),
            ),
            PackageCache(
                ".cache/puppeteer", variable="PUPPETEER_CACHE_DIR", used_in_place=True, packages=("*/*",)
            ),
            PackageCache(
                ".cache/Cypress", variable="CYPRESS_CACHE_FOLDER", used_in_place=True, packages=("*",)
            ),
        ),
        settings=(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc"),
        project_settings=(".npmrc", ".yarnrc.yml", "bunfig.toml"),
        sought_upwards=".npmrc .yarnrc .yarnrc.yml .nvmrc .node-version .browserslistrc package.json tsconfig.json "
        "node_modules .prettierrc .eslintrc.json",
        installed=(".nvm", ".volta"),
        moved_by={
            ".npmrc": "NPM_CONFIG_USERCONFIG",
            ".npm": "npm_config_cache",
            ".cache/yarn": "YARN_CACHE_FOLDER",
            ".local/share/pnpm": "PNPM_HOME",
        },
        path_variables=r"NVM_DIR|VOLTA_HOME|FNM_DIR",
        token_variables=r"(?i:npm|pnpm|yarn|bun|corepack)_.*|NODE_AUTH_TOKEN",
        variables={
            "npm_config_cache": "{home}/.npm",
            "XDG_CACHE_HOME": "{home}/.cache",  # run as root, Yarn 1 ignores HOME
            "pnpm_config_store_dir": "{home}/.local/share/pnpm/store",
        },
    ),
)
