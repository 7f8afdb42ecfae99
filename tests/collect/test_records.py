"""Which files of a RECORD count as damage when they are missing."""

import pytest

from tfdoctor.probe.records import is_needed
from tfdoctor.snapshot.names import active, readable


@pytest.mark.parametrize(
    ("path", "needed"),
    [("numpy-1.15.0.data/scripts/f2py", False), ("numpy/core/umath.so", True), ("tensorflow/data/__init__.py", True)],
)
def test_a_row_that_pip_left_from_the_wheel_is_no_damage(path, needed):
    assert is_needed(path) is needed


@pytest.mark.parametrize(
    ("declared", "required"),
    [
        ("pytz (>=2011k)", "pytz"),
        ("pytz>=2011k; python_version < '3'", "pytz"),
        ("pytz (>dev); python_version > '3'", None),
        ("numpy (>=1.9.0)", "numpy>=1.9.0"),
    ],
)
def test_a_requirement_with_a_version_of_old_style_still_counts(declared, required):
    assert active(readable(declared), {"python_version": "2.7"}) == required
