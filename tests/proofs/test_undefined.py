"""Names that nothing defines, in the part of a job that the time limit hid."""

import pytest

from tests.proofs.test_notebooks import write
from tfdoctor.repair.proofs.undefined import first_undefined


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
    script = "import tensorflow, time\nend = time.time() + 600\nwhile time.time() < end: pass\nprint(labels)"
    document = patient.fix(script, "--timeout", "3")
    [finding] = [one for one in document["findings"] if one["severity"] == "error"]
    assert (document["exit_status"], "nothing defines labels" in finding["summary"]) == (1, True)
