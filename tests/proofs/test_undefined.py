"""Names that nothing defines, in the part of a job that the time limit hid."""

import pytest

from tests.proofs.test_notebooks import write
from tests.snapshots import judged, snapshot
from tfdoctor.engine.job import with_job
from tfdoctor.engine.settings import Settings
from tfdoctor.finding import Place
from tfdoctor.repair.fix_report import verdict_on_command
from tfdoctor.repair.proofs.undefined import first_undefined
from tfdoctor.repair.search.state import State
from tfdoctor.snapshot.job import Job
from tfdoctor.snapshot.stage import COMMAND, Stage


@pytest.mark.parametrize(
    ("cells", "is_found"),
    [
        (["import os.path", "model = os.fit(labels)"], True),
        (["fit = print", "fit(labels, epochs=5)"], True),
        (["pass", "for one in labels:\n    pass"], True),
        (["labels = 1", "display(labels, __file__, xrange)"], False),
        (["from data import *", "print(labels)"], False),
        (["%run data.py", "print(labels)"], False),
        (["labels = !ls", "print(labels)"], False),
        (["%time labels = 1", "print(labels)"], False),
        (["%%time\nlabels = 1", "print(labels)"], False),
        (["def load():\n    global labels\n    labels = 1", "print(labels)"], False),
        (["exec('labels = 1')", "print(labels)"], False),
        (["try:\n    labels\nexcept NameError:\n    pass"], False),
        (["if 0:\n    labels", "print(1 if 1 else labels)"], False),
        (["import sys; sys.exit()", "labels"], False),
    ],
)
def test_only_a_name_that_is_sure_to_fail_is_found(tmp_path, cells, is_found):
    found = first_undefined(str(write(tmp_path / "a.ipynb", *cells)))
    assert (found and (found[0], found[1].cell)) == (("labels", 3) if is_found else None)


def test_a_job_that_would_fail_on_it_after_the_time_limit_does_not_pass(patient):
    script = "import tensorflow\nfor _ in range(10**5): print('loss:', sum(range(10**6)))\nprint(labels)"
    document = patient.fix(script, "--timeout", "3")
    [finding] = [one for one in document["findings"] if one["severity"] == "error"]
    assert (document["exit_status"], "nothing defines labels" in finding["summary"]) == (1, True)


def test_a_job_with_such_a_name_gets_no_tick_and_one_finding():
    failed = Job(Stage(COMMAND, "failed", stderr="NameError: name 'best' is not defined"), is_short=True)
    job = Job(Stage(COMMAND, "passed"), True, "training", short=failed, undefined=("best", Place("a.py", 9)))
    state = snapshot("tensorflow 2.15.1", job=job, command=("python", "a.py"))
    diagnosis = with_job(state, judged(state), Settings())
    assert (diagnosis.areas[-1].status, len(diagnosis.findings), diagnosis.exit_status) == ("error", 1, 1)
    assert verdict_on_command(State(state, diagnosis)) == "The command starts, but it will fail at a.py:9."
