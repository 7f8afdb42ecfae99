"""A file that the program does not find, and that the project has under another path."""

import sys

import pytest

from tfdoctor.knowledge.messages import meaning_of
from tfdoctor.project.code.local import own_module
from tfdoctor.project.misplaced import whereabouts
from tfdoctor.snapshot.code import Code

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore the case of a name")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("data/train.csv", "The project has Data/train.csv. Upper and lower case differ"),
        ("Data\\train.csv", "The project has Data/train.csv. Only Windows takes a backslash"),
        ("/content/drive/My Drive/train.csv", "The project has Data/train.csv. If that is the one"),
        ("C:\\Users\\me\\b\\same.txt", "The project has b/same.txt. If that is the one"),
        ("./models/best.h5", "The project has app/models/best.h5, so start the program from the folder app."),
        ("elsewhere/same.txt", ""),
        ("of_a_package.csv", ""),
        ("Data/train.csv", ""),
        ("/", ""),
    ],
)
def test_the_one_place_that_fits_is_named(tmp_path, path, expected):
    names = "Data/train.csv a/same.txt b/same.txt app/models/best.h5 env/pyvenv.cfg env/of_a_package.csv"
    for file in map(tmp_path.joinpath, names.split()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    said = whereabouts(path, tmp_path, tmp_path)
    assert said.startswith(expected) if expected else not said


@pytest.mark.parametrize("path", ["/content/My Drive/a.csv", "data (1)/a.csv", "a.csv"])
def test_a_path_is_read_to_its_closing_quote(path):
    known = meaning_of("FileNotFoundError", f"[Errno 2] No such file or directory: '{path}'")
    assert known.path == path and known.says.endswith(path)


@pytest.mark.parametrize(("git", "is_own"), [(".git", True), ("trainer/.git", False)])
def test_a_package_with_its_own_setup_file_in_the_same_repository_is_the_projects(tmp_path, git, is_own):
    for file in map(tmp_path.joinpath, (git, "trainer/setup.py", "sac/setup.py", "sac/sac/__init__.py")):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert own_module(Code(folders=(str(tmp_path / "trainer"),)), "sac") == str(tmp_path / "sac/sac") * is_own
