"""What differs on macOS, on Windows and in other locales, as far as Linux can show it."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import platformdirs.macos
import psutil
import pytest

from orchestrator.system import app_folders, files, processes
from tests.world import does, module, plan, wait_for


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_on_macos_new_worktrees_avoid_the_space_and_old_ones_are_still_found(home, monkeypatch):
    monkeypatch.setattr(platformdirs, "PlatformDirs", platformdirs.macos.MacOS)
    old = home / "Library/Application Support/skillful/worktrees/begun"
    old.mkdir(parents=True)

    assert app_folders.worktrees("begun") == old and app_folders.data() == old.parents[1]
    assert app_folders.worktrees("new") == home / ".local/share/skillful/worktrees/new"


def start_with_temporary_folder(then, **variables):
    """A program that prints its temporary folder and runs `then`."""
    code = (
        "from orchestrator.system import processes, run_folder\n"
        f"with run_folder.temporary() as folder: print(folder, flush=True); {then}"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    program = subprocess.Popen([sys.executable, "-c", code], env=os.environ | variables, text=True, **pipes)
    return program, Path(program.stdout.readline().strip())


@pytest.mark.parametrize("name", ["a b", "long" * 25])
def test_a_socket_fits_in_a_temporary_folder_whatever_tmpdir_is(tmp_path, name):
    (tmp_path / name).mkdir()
    program, folder = start_with_temporary_folder("input()", TMPDIR=str(tmp_path / name))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / ("s" * 60)))
    assert " " not in str(folder) and folder.parent.stat().st_mode & 0o777 == 0o700
    program.communicate("\n")
    assert not folder.parent.exists()


def test_a_folder_whose_remover_was_killed_too_is_removed_by_the_next_program_but_not_sooner():
    program, folder = start_with_temporary_folder("input()")
    with program:
        start_with_temporary_folder("pass")[0].communicate()
        assert folder.is_dir()
        psutil.Process(program.pid).children()[0].kill()
        program.kill()
    start_with_temporary_folder("pass")[0].communicate()
    wait_for(lambda: not folder.parent.exists())  # a test beside this one may be removing it


def test_after_kill_9_a_temporary_folder_is_removed_once_no_command_can_make_it_again():
    keeps_making_it = """['sh', '-c', 'echo; while :; do mkdir -p "$0/again"; sleep 0.05; done', folder]"""
    program, folder = start_with_temporary_folder(
        f"command = processes.ManagedProcess({keeps_making_it}, '/', stdout=1); input()"
    )
    with program:
        program.stdout.readline()
        remover, reaper = sorted(psutil.Process(program.pid).children(), key=lambda each: each.name() != "sh")
        reaper.suspend()  # as on a machine that is too busy to let it run
        program.kill()
        program.wait()
        try:
            assert not psutil.wait_procs([remover], timeout=0.3)[0] and folder.is_dir()
        finally:
            reaper.resume()
    wait_for(lambda: not folder.parent.exists())


def test_kill_9_leaves_no_temporary_index_and_no_half_written_file(machine):
    code = """
import os
from orchestrator.system import files
from orchestrator.system.git.repository import Repository
def die(*_, env):
    print(env["GIT_INDEX_FILE"], flush=True)
    os.fsync = lambda _: os.kill(os.getpid(), 9)
    files.write_text("ours/handoff.md", "Half")
repository = Repository(".")
repository.git = die
repository.with_files("HEAD", {})
"""
    index = subprocess.run([sys.executable, "-c", code], cwd=machine.checkout, capture_output=True).stdout
    wait_for(lambda: index and not os.path.exists(os.path.dirname(index)))

    folder = machine.checkout / "ours"
    others = {f"a.00.{os.getpid()}.unfinished", "notes.unfinished", "a.99999999"}
    machine.write({f"code/shop/ours/{name}": "" for name in others})
    assert len(os.listdir(folder)) == len(others) + 1
    files.remove_unfinished(str(folder))
    assert set(os.listdir(folder)) == others


@pytest.mark.parametrize("adopts", [True, False], ids=["linux", "macos"])
def test_a_server_that_detaches_at_once_is_still_ended(tmp_path, monkeypatch, adopts):
    monkeypatch.setattr(processes, "CAN_ADOPT_ORPHANS", adopts and sys.platform == "linux")
    detach = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"
    script = 'for name in a b; do mkdir $name; (cd $name; "$0" -Sc "$1"); done; echo ready; exec sleep 600'
    managed = processes.ManagedProcess(["sh", "-c", script, sys.executable, detach], tmp_path)
    with managed.process.stdout as output:
        first, second = int(output.readline()), int(output.readline())
        output.readline()
        managed.kill_within(tmp_path / "a")
        wait_for(lambda: not is_running(first))
        assert is_running(second)
        managed.stop()
    wait_for(lambda: not is_running(second))


def test_windows_is_told_to_use_wsl():
    code = "import sys; sys.platform = 'win32'; from orchestrator.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and "Use WSL" in done.stderr


@pytest.mark.skipif(not shutil.which("localedef"), reason="this system cannot build a locale")
def test_a_file_name_outside_the_locales_encoding_lands(world, tmp_path):
    built = subprocess.run(["localedef", "-i", "en_US", "-f", "ISO-8859-1", tmp_path / "en_US.ISO-8859-1"])
    env = {"LC_ALL": "en_US.ISO-8859-1", "LOCPATH": str(tmp_path)}
    if built.returncode:  # the locale sources are not installed, and ASCII cannot spell the name either
        env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    files = {**module(1), "src/蕨.txt": "蕨\n"}
    world.script(lambda request: does(request, files) if request.role == "implementer" else None)
    world.start(plan([]), env=env)
    assert world.landed("src/蕨.txt") == "蕨"
