"""Python 2 names a missing module from the first part that it did not find."""

import pytest

from tfdoctor.logs.missing import missing_in


@pytest.mark.parametrize(
    ("message", "source", "name", "is_whole"),
    [
        ("No module named acme.sound", "import acme.sound", "acme", True),
        ("No module named acme.sound", "from acme.sound import frames", "acme", True),
        ("No module named sound", "import acme.sound", "acme.sound", False),
        ("No module named 'acme.sound'", "import acme.sound", "acme.sound", False),
    ],
)
def test_the_import_line_shows_whether_the_whole_package_is_missing(message, source, name, is_whole):
    missing = missing_in(message, source)
    assert (missing.name, missing.whole_package) == (name, is_whole)
