"""Real package managers and runtimes in the sandbox, with no network beyond our own loopback server."""

import http.server
import os
import shutil
import sys
import threading
import zipfile
from pathlib import Path

import pytest
import uv


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def test_editing_a_package_that_uv_installed_changes_nothing_outside(machine, enforcer, home, monkeypatch):
    (home / "wheels").mkdir()
    with zipfile.ZipFile(home / "wheels/a-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("a.py", "SOUND = True\n")
        wheel.writestr("a-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: a\nVersion: 1\n")
        wheel.writestr(
            "a-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("a-1.dist-info/RECORD", "")
    monkeypatch.setenv("UV_FIND_LINKS", str(home / "wheels"))
    machine.start()
    options = f"--offline --no-index --link-mode hardlink --python {sys.executable} --target lib"
    install = f"{uv.find_uv_bin()} pip install {options} a"
    worktree = machine.worktree(tracked=["pyproject.toml"], commands=[install])
    assert machine.run(worktree, install, setup=True).code == 0

    assert machine.agent(worktree, "echo 'SOUND = False' >> lib/a.py")[0].code == 0
    assert [file.read_text() for file in (home / ".cache/uv").glob("archive-*/*/a.py")] == ["SOUND = True\n"]


@needs("npm")
@pytest.mark.parametrize("enforcer", ["bubblewrap"], indirect=True)
def test_npm_shows_its_token_to_the_registry_only_during_setup(machine, enforcer):
    logins = []

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers["authorization"])
            self.send_error(404)

        do_PUT = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"//127.0.0.1:{server.server_port}/"
        machine.write(
            {".npmrc": f"registry=http:{address}\n{address}:_authToken=made-up\nupdate-notifier=false\n"}
        )
        machine.start()
        worktree = machine.worktree()
        (worktree / "package.json").write_text('{"name": "shop", "version": "1.0.0"}')
        registry = f"--registry http:{address} --noproxy 127.0.0.1"
        assert machine.agent(worktree, f"npm publish {registry}")[0].code and not any(logins)
        machine.run(worktree, f"npm view shop {registry}", setup=True)
        server.shutdown()
    assert logins[-1] == "Bearer made-up"


@needs("pyenv")
def test_pip_installs_through_a_pyenv_shim(machine, enforcer, monkeypatch):
    monkeypatch.setenv("PYENV_DIR", str(machine.home / "code/shop/src"))  # as when a shim has started us
    shim = Path(shutil.which("pyenv")).resolve().parents[1] / "shims/pip"
    if not shim.exists():
        pytest.skip("pyenv has no pip")
    machine.start()
    done = machine.run(machine.worktree(), f"{shim} install --help")
    assert done.code == 0, done.output[-500:]


@needs("pnpm")
def test_pnpm_keeps_its_store_out_of_the_worktree(machine, enforcer):
    machine.start()
    worktree = machine.worktree(tracked=["package.json"])
    in_setup = machine.run(worktree, "pnpm store path", setup=True).output
    assert (
        in_setup.startswith(f"{worktree}-home/")
        and machine.agent(worktree, "pnpm store path")[0].output == in_setup
    )


@needs("javac")
@pytest.mark.parametrize("enforcer", ["landlock"], indirect=True)
def test_the_jvm_can_write_to_its_temp_and_home_folders(machine, enforcer):
    machine.start()
    worktree = machine.worktree()
    (worktree / "A.java").write_text(
        'class A { public static void main(String[] a) throws Exception { java.io.File.createTempFile("abc", "");'
        ' new java.io.File(System.getProperty("user.home"), "state").createNewFile(); } }'
    )
    assert machine.run(worktree, "java -XX:TieredStopAtLevel=1 A.java").code == 0
    assert os.path.exists(f"{worktree}-home/state")


@needs("git-lfs")
def test_git_status_and_diff_work_on_lfs_files(machine, enforcer):
    machine.git("lfs", "install", "--skip-repo")
    machine.write({"code/shop/.gitattributes": "*.bin filter=lfs -text\n", "code/shop/a.bin": "one"})
    machine.git("add", ".")
    machine.git("commit", "--quiet", "-m", "Large")
    machine.start()
    done = machine.agent(
        machine.worktree(), "printf two > a.bin; git status --short", "git checkout -q .; cat a.bin"
    )
    assert [each.output for each in done] == [" M a.bin\n", "one"]
