"""What happens to a job's files. Each test runs with the watch on writes, and with the copy that other systems use."""

import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests import support
from tests.support import changed, files
from tfdoctor.collect.interpreter import read_interpreter
from tfdoctor.errors import DoctorError
from tfdoctor.repair.proofs import copies, kept_aside, write_watch
from tfdoctor.repair.proofs.originals import COPY_VARIABLE
from tfdoctor.repair.proofs.runs import runs_in_project

pytestmark = pytest.mark.skipif(os.name == "nt", reason="POSIX shells and signals")

DESTRUCTIVE = [
    "echo new >model.h5",
    "echo new >>model.h5",
    "rm model.h5",
    "rm -r logs; mkdir logs; echo new >logs/events",
    "rm -r logs; echo new >logs",
    "rm model.h5; mkdir -p model.h5/deep; echo new >model.h5/deep/file",
    "mv logs old; echo new >>old/events; mkdir logs",
    "mv model.h5 model.bak; echo new >model.bak",
    "echo new >part; mv part model.h5",
    "mkdir -p part/deep; echo new >part/deep/file; mv part results",
    "ln model.h5 twin; echo new >twin",
    "ln -sf model.h5 latest",
    "echo new >latest",
    "chmod 400 model.h5",
    "truncate -s 1 model.h5",
    "cd logs; echo new >../model.h5",
    "echo new >scratch/best.h5",
    "echo new >linked.h5",
    "echo new >'é ü'; echo new >$(printf '\\377')",
]


@pytest.fixture(params=["watched", "copied"], autouse=True)
def means(request, patient, monkeypatch):
    if request.param == "watched":
        support.need(write_watch.is_available(), "seccomp")
    else:
        patient.variables[COPY_VARIABLE] = "1"
        monkeypatch.setenv(COPY_VARIABLE, "1")
        monkeypatch.setattr("tfdoctor.repair.proofs.other_writers._QUIET_SECONDS", 0.2)
    monkeypatch.setenv("XDG_STATE_HOME", str(patient.variables["XDG_STATE_HOME"]))
    monkeypatch.chdir(patient.project)
    for name, text in {
        "model.h5": "weights",
        "logs/events": "days",
        "../far/best.h5": "best",
        "../far/data": "d",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("latest").symlink_to("logs/events")
    Path("scratch").symlink_to("../far")
    os.link("../far/data", "linked.h5")
    return request.param


def run(runs, patient, shell, status=0, *words):
    words = ["sh", "-c", f"{shell}; python -c 'import sys; sys.exit({status})'", "sh", *words]
    return runs.run(words, read_interpreter(patient.python)[0], 60)


def protected(unsafe=False):
    return runs_in_project(unsafe, print, lambda _: None)


def kept(patient, kind):
    found = Path(patient.variables["XDG_STATE_HOME"]).glob(f"**/{kind}/**/*")
    return sorted((file.name, file.read_text()) for file in found if file.is_file())


def test_a_run_that_fails_leaves_the_project_as_it_was(patient, project):
    before, modified = files(project), os.stat("model.h5").st_mtime_ns
    with protected() as runs:
        for shell in DESTRUCTIVE:
            assert run(runs, patient, shell, 1).stage.broke
            support.forget_digests()
            assert changed(before, project) == [], shell
            assert runs.files[-1].output.exists() or "new" not in shell, shell
    assert (os.stat("model.h5").st_mtime_ns, os.stat("linked.h5").st_nlink) == (modified, 2)


@pytest.mark.parametrize("shell", [shell for shell in DESTRUCTIVE if "twin" not in shell and "linked" not in shell])
@pytest.mark.slow
def test_the_results_of_the_chosen_run_come_back_after_a_later_run(patient, project, tmp_path, shell):
    twin = tmp_path / "twin"
    subprocess.run(["cp", "-a", project, twin], check=True)
    subprocess.run(["sh", "-c", shell], cwd=twin / "work", check=True)
    with protected() as runs:
        chosen = run(runs, patient, shell)
        run(runs, patient, 'test "$(cat model.h5 logs/events)" = weightsdays || exit; echo later >model.h5')
        assert Path("model.h5").read_text() == "later\n"
        runs.settle(chosen)
    support.forget_digests()
    assert changed(files(twin), project) == []


def test_a_folder_that_an_argument_names_is_protected(patient, project):
    (project / "named").mkdir()
    (project / "named/model").write_text("mine")
    with protected() as runs:
        run(runs, patient, 'cd "${1#--out=}"; echo new >model; echo new >more', 1, f"--out={project}/named")
    assert [(file.name, file.read_text()) for file in (project / "named").iterdir()] == [("model", "mine")]


def test_the_last_run_keeps_its_results_once_and_what_it_replaced_is_named(patient):
    script = "import os, plots\nos.mkdir('out')\nopen('runs', 'a').write('run')\n"
    script += "plots.draw()\nopen('model.h5', 'w').write('new')"
    document = patient.fix(script)
    assert (document["exit_status"], Path("runs").read_text(), Path("model.h5").read_text()) == (0, "run", "new")
    [replaced] = document["kept_aside"]["replaced"]
    assert Path(replaced, "model.h5").read_text() == "weights"


@pytest.mark.slow
def test_a_run_that_is_cut_off_is_interrupted_gently_and_taken_back(patient, request):
    script = (
        "try:\n    while True: print('loss:', sum(range(10**6)))\nfinally:\n    open('model.h5', 'w').write('early')"
    )
    document = patient.fix(script, "--timeout", "2")
    assert (document["exit_status"], document["command"]["seen"]) == (0, "training")
    # Where writes are watched, a short run follows.
    runs = 2 if request.node.callspec.id == "watched" else 1
    assert (Path("model.h5").read_text(), kept(patient, "output")) == ("weights", [("model.h5", "early")] * runs)


def waiting_job(patient, tmp_path, rest=""):
    began, go = tmp_path / "began", tmp_path / "go"
    script = f"""import os, subprocess, time, plots
open('model.h5', 'w').write('early')
child = subprocess.Popen(['sleep', '600'], start_new_session=True)
open('{began}.part', 'w').write(str(child.pid))
os.rename('{began}.part', '{began}')
while not os.path.exists('{go}'): time.sleep(0.05)
{rest}"""
    return patient.start(patient.arguments(script, "--apply"), until=began), began, go


def test_the_users_edits_and_another_jobs_files_are_left_alone(patient, tmp_path, means):
    Path("notes.txt").write_text("draft")
    Path("other").mkdir()
    with Path("other/log").open("w") as log:
        process, _, go = waiting_job(patient, tmp_path, "1 / 0")
        log.write("step")
        log.flush()
        for name in ("notes.txt", "model.py", "other/checkpoint"):
            Path(name).write_text("an hour of work")
        go.touch()
        process.communicate()
    assert [Path(name).read_text() for name in ("model.h5", "other/log")] == ["weights", "step"]
    assert Path("model.py").read_text() == Path("other/checkpoint").read_text() == "an hour of work"
    # Without the watch, nothing tells this file from the job's output.
    is_in_place = Path("notes.txt").read_text() == "an hour of work"
    assert is_in_place if means == "watched" else ("notes.txt", "an hour of work") in kept(patient, "output")


def has_ended(pid):
    return not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_after_a_kill_the_job_ends_and_the_files_come_back(patient, project, tmp_path, number):
    before = files(project / "env")
    process, began, _ = waiting_job(patient, tmp_path)
    second = patient.run("fix", "--apply", "--python", patient.python, "--", "python", "-V")
    assert (second.returncode, "Another tfdoctor" in second.stderr) == (2, True)
    process.send_signal(number)
    process.communicate()
    while not has_ended(int(began.read_text())):
        time.sleep(0.05)
    if number == signal.SIGKILL:
        assert "install-unfinished-fix" in patient.run("check", "--quick", "--python", patient.python).stdout
        assert support.tfdoctor("undo", "--python", patient.python, env=patient.variables).returncode == 0
    assert (Path("model.h5").read_text(), kept(patient, "output")) == ("weights", [("model.h5", "early")])
    assert changed(before, project / "env") == []


@pytest.mark.slow
def test_what_the_user_trains_after_a_kill_stays(patient, tmp_path):
    process, began, _ = waiting_job(patient, tmp_path)
    process.kill()
    process.communicate()
    while not has_ended(int(began.read_text())):
        time.sleep(0.05)
    time.sleep(3)
    Path("model.h5").write_text("trained since")
    assert patient.fix("")["exit_status"] == 0
    assert (Path("model.h5").read_text(), kept(patient, "replaced")[0]) == ("trained since", ("model.h5", "weights"))


def test_a_file_too_large_to_copy_is_changed_only_with_unsafe(patient, monkeypatch):
    monkeypatch.setattr(copies, "MOST_COPIED", 2**21)
    Path("large").write_bytes(bytes(2**22))
    with pytest.raises(DoctorError, match="--unsafe"), protected() as runs:
        run(runs, patient, "echo new >large")
    assert Path("large").stat().st_size == 2**22
    with protected(unsafe=True) as runs:
        run(runs, patient, "echo new >large; echo new >model.h5", 1)
    assert (Path("large").read_text(), Path("model.h5").read_text()) == ("new\n", "weights")
    assert "no room for a copy" in kept_aside.what_is_kept(runs.files)[-1]


def test_a_file_is_copied_once_for_all_runs(patient):
    with protected() as runs:
        inodes = []
        for _ in range(2):
            run(runs, patient, ": <>model.h5", 1)
            inodes.append({file.name: file.stat().st_ino for file in runs.files[0].folder.parent.glob("copies/*")})
    assert inodes[0] == inodes[1] != {}


def test_old_runs_go_and_past_the_limit_so_does_large_output(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_aside, "MOST_OUTPUT", 3 * 2**20)
    for days in (1, 2, 31):
        for name, size in (("output/model", 2**21), ("output/notes", 9), ("replaced/model", 2**21)):
            (file := tmp_path / f"runs/project/{days}/run-1" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(bytes(size))
        os.utime(tmp_path / f"runs/project/{days}", (0, time.time() - days * 86400))
    kept_aside.prune(tmp_path / "runs")
    left = {"/".join(file.parts[-4:]).replace("run-1/", "") for file in tmp_path.glob("runs/*/*/*/*/*")}
    assert left == {"1/output/model", "1/output/notes", "1/replaced/model", "2/output/notes", "2/replaced/model"}


def test_large_output_stays_on_the_projects_disk(patient, monkeypatch):
    support.need(os.path.isdir("/dev/shm"), "a second file system")
    monkeypatch.setattr("tfdoctor.repair.proofs.run_files._MOST_CARRIED", 1)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as far:
        monkeypatch.setenv("XDG_STATE_HOME", far)
        with protected() as runs:
            for _ in range(2):
                run(runs, patient, "echo new >model.h5", 1)
        assert [one.output.joinpath("model.h5").read_text() for one in runs.files] == ["new\n"] * 2
    assert (Path("model.h5").read_text(), len(list(Path().glob(".tfdoctor-output/*/*/model.h5")))) == ("weights", 2)
