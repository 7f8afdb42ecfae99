"""`--new-env` owns only what it made."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests import support
from tests.rigs import pretend
from tests.rigs.patient import Patient
from tfdoctor.repair.fresh.builder import _path_line
from tfdoctor.repair.fresh.claim import claimed

pytestmark = pytest.mark.skipif(os.name == "nt", reason="POSIX signals and links")


@pytest.fixture
def patient(project, tmp_path):
    found = Patient(pretend.standard_index(tmp_path / "index"), project)
    found.index.add_tensorflow("2.22.1", "def broken():\n    raise TypeError('no')", date="2026-12-22")
    (project / "requirements.txt").write_text("tensorflow\n")
    found.python = sys.executable
    return found


def build(patient, folder, script, *flags):
    return patient.arguments(script, "--apply", "--new-env", folder, *flags)


def waits_once(marker):
    return f"import os, time\nif not os.path.exists('{marker}'):\n    open('{marker}', 'w')\n    time.sleep(600)"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_after_a_kill_the_same_command_works_and_the_users_file_stays(patient, project, tmp_path, number):
    arguments = [
        word
        for word in build(patient, ".venv", waits_once(tmp_path / "began"))
        if word not in ("--python", sys.executable)
    ]
    process = patient.start(arguments, until=tmp_path / "began")
    second = support.tfdoctor("fix", "--apply", "--new-env", project / ".venv", env=patient.variables)
    assert (second.returncode, "Another tfdoctor is building" in second.stderr) == (2, True), second.stderr
    (project / ".venv/bin/mine").write_text("mine")
    process.send_signal(number)
    process.communicate()
    if number == signal.SIGTERM:
        assert sorted(support.files(project / ".venv")) == ["bin", "bin/mine"]
        shutil.rmtree(project / ".venv")
    assert patient.run(*arguments).returncode == 0
    assert (project / ".venv/bin/mine").exists() == (number == signal.SIGKILL)
    assert (sorted(os.listdir(project)), (project / ".venv/.tfdoctor").exists()) == (
        [".venv", "requirements.txt", "train.py"],
        False,
    )


def test_undo_clears_a_build_that_was_killed(patient, project, tmp_path):
    process = patient.start(build(patient, ".venv", waits_once(tmp_path / "began")), until=tmp_path / "began")
    process.kill()
    process.communicate()
    assert (patient.run("undo").returncode, list((project / ".venv").glob("*"))) == (0, [])


def test_in_the_working_folder_only_the_environment_is_removed(project, monkeypatch):
    monkeypatch.chdir(project)
    with pytest.raises(KeyboardInterrupt), claimed(project):
        support.uv("venv", "--allow-existing", "--python", sys._base_executable, project)
        (project / "model.h5").write_text("mine")
        raise KeyboardInterrupt
    assert os.listdir(project) == ["model.h5"]


@pytest.mark.parametrize("kind", ["link", pytest.param("mount", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_link_or_a_mount_point_is_like_any_folder(patient, project, tmp_path, kind):
    patient.index.add_tensorflow("2.15.1", "def broken():\n    raise TypeError('no')", date="2024-03-08")
    arguments = build(patient, "new", "tf.broken()")
    command = [sys.executable, "-m", "tfdoctor", *arguments]
    shell = '"$@" >/dev/null; echo $?; new/bin/python -c "import tensorflow" && LC_ALL=C ls -A new/'
    if kind == "link":
        (tmp_path / "far").mkdir()
        (project / "new").symlink_to(tmp_path / "far")
        words = ["sh", "-c", shell, "sh", *command]
    else:
        support.need(not subprocess.run("unshare -rm true", shell=True).returncode, "mount namespaces")
        (project / "new").mkdir()
        words = ["unshare", "-rm", "sh", "-c", f"mount -t tmpfs none new && {shell}", "sh", *command]
    done = subprocess.run(
        words, cwd=project, env=support.variables(**patient.variables), capture_output=True, text=True
    )
    listed = done.stdout.split()
    assert (listed[0], "pyvenv.cfg" in listed, ".tfdoctor" in listed) == ("1", True, False), done.stderr


def test_undo_takes_back_what_unsafe_did_to_the_users_files(patient, project):
    (project / "tensorflow.py").write_text("x = 1\n")
    done = patient.run(*build(patient, "new", "tf.constant", "--unsafe"))
    assert (done.returncode, (project / "tensorflow.py").exists()) == (0, False), done.stderr
    assert patient.run("undo", "--python", "new").returncode == 0
    assert sorted(os.listdir(project)) == ["new", "requirements.txt", "tensorflow.py", "train.py"]


def test_an_environment_is_kept_when_time_runs_out(patient, project):
    done = patient.run(*build(patient, "new", "import time\ntime.sleep(600)", "--timeout", "1"))
    assert (done.returncode, done.stderr.count("Creating"), (project / "new/bin/python").exists()) == (2, 1, True)


@pytest.mark.slow
def test_python_3_6_starts_without_a_locale_in_a_project_with_an_accent(project):
    python = support.make_environment(project / "env", python="3.6")
    (project / "projé").mkdir()
    (project / "projé/mine.py").touch()
    (support.site_packages(python) / "project-folder.pth").write_text(_path_line(project / "projé"))
    assert subprocess.run([python, "-c", "import mine"], env={"LC_ALL": "C"}).returncode == 0


def test_a_venv_that_git_tracks_is_not_run_unasked(project):
    (project / ".venv/bin").mkdir(parents=True)
    (project / ".venv/bin/python").write_text(f"#!/bin/sh\ntouch {project}/ran\n")
    (project / ".venv/bin/python").chmod(0o755)
    for words in (["init", "-q"], ["add", "."]):
        subprocess.run([support.need(shutil.which("git"), "git"), *words], cwd=project, check=True)
    for command in (["check", "--quick"], ["undo"]):
        done = support.tfdoctor(*command, cwd=project)
        assert (done.returncode, "tracked by git" in done.stderr, (project / "ran").exists()) == (2, True, False)
    index = pretend.standard_index(project / "index")
    done = support.tfdoctor("fix", "--new-env", "new", cwd=project, env=index.variables)
    assert (done.returncode, "Nothing was built" in done.stdout, (project / "ran").exists()) == (0, True, False)
