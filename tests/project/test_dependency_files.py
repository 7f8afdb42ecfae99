"""Dependency files as projects keep them. For requirements files, pip's own parser is the judge."""

import json
import os
import subprocess

import pytest
from packaging.requirements import Requirement

from tests import support
from tfdoctor.project.code.read import read_code
from tfdoctor.project.declared import Declaration, first_lines
from tfdoctor.project.dependencies import read_declarations, read_needs
from tfdoctor.project.formats.readme import read_readme
from tfdoctor.project.translation import translated
from tfdoctor.snapshot.needs import settled

LINUX = {
    "sys_platform": "linux",
    "platform_machine": "x86_64",
    "python_version": "3.10",
    "python_full_version": "3.10.1",
}
ASK_PIP = """
import json
import os, sys
from pip._internal.commands import create_command
from pip._internal.req.req_file import parse_requirements

command = create_command("install")
for path in sys.argv[1:]:
    options, _ = command.parse_args(["--isolated", "--index-url", "default"])
    session = command._build_session(options)
    finder = command._build_package_finder(options, session)
    lines = [[line.requirement, line.constraint] for line in parse_requirements(path, session, finder, options)]
    print(json.dumps([lines, finder.index_urls, finder.find_links, list(finder.trusted_hosts)]))
"""
FOR_PIP = [
    "a==1 # why\n  # b\n\nc [x] >= 2 ; python_version < '3.9'\r\n",
    "a==1 \\\n  --hash=sha256:ab \\\n  --hash=sha256:cd\nb\\\n==2\\",
    "# a comment \\\na\nb \\\n# ends it\nc",
    "-r sub/more.txt\n-c 'sub/with space.txt'\n",
    "-rsub/more.txt\n--constraint=sub/more.txt",
    '--extra-index-url http://a.example/s\n-i "http://b.example/s" --extra-index-url=http://c.example/s',
    "--index http://b.example/${TEAM}/$TEAM/${UNSET}/#x --trusted-host b.example",
    "--no-index --find-links sub\n-i http://b.example/s",
    "a --index-url http://ignored.example/s\n-r sub/more.txt --no-index",
    "--pre --only-binary :all: -f http://links.example/\n${TEAM}==1",
]


def test_requirements_files_are_read_as_pip_reads_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM", "vision")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    folders = [tmp_path / str(number) for number in range(len(FOR_PIP))]
    for folder, text in zip(folders, FOR_PIP, strict=True):
        (folder / "sub").mkdir(parents=True)
        (folder / "requirements.txt").write_bytes(text.encode())
        (folder / "sub/more.txt").write_text("d<3\n--extra-index-url http://d.example/s")
        (folder / "sub/with space.txt").write_text("e==5")
    command = [support.shared_environment("pip"), "-c", ASK_PIP, *(folder / "requirements.txt" for folder in folders)]
    answers = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    for folder, answer in zip(folders, answers, strict=True):
        [found], (lines, indexes, links, trusted) = read_declarations(folder), json.loads(answer)
        sources = found.sources
        ours = [(Requirement(line.requirement), line.role == "constraint") for line in found.needs]
        assert (ours, found.problems) == ([(Requirement(text), limits) for text, limits in lines], [])
        assert set(indexes) == (set() if sources.no_index else {sources.default or "default", *sources.extra})
        assert (list(sources.links), list(sources.trusted)) == (links, trusted)


def read(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    needs, unread = read_needs(folder, LINUX)
    assert unread == []
    asked = settled(needs)
    on_index = (need for need in (asked.followed | asked.optional).values() if need.is_on_index)
    return [(need.requirement, need.line) for need in on_index]


SETUP = """
import setuptools
CORE = ["numpy<2"]
CORE.append("six")
def more():
    return ["tensorflow==2.15.1"]
setuptools.setup(install_requires=CORE + more(), extras_require={"plot": ["matplotlib"]})
open("ran", "w")
"""
POETRY = """[tool.poetry.dependencies]
python = "^3.8"
a = ">=2.12 <2.16"
b = { version = "^0.0.3", extras = ["x"] }
c = { version = "1.0", platform = "darwin" }
d = [{ version = "1", python = "<3.9" }, { version = "^1 || ^2.1", python = "^3.9" }]
[tool.poetry.group.dev.dependencies]
e = "*"
"""
ENVIRONMENT = """dependencies:
  - python=3.10
  - conda-forge::tensorflow=2.15
  - opencv=4.5.1
  - cudatoolkit=11.2
  - libpng=1.6.37=hbc83047_0
  - numpy >=1.20,<2
  - pip:
      - tqdm==4.1
"""


@pytest.mark.parametrize(
    ("name", "text", "needs"),
    [
        ("Requirements.txt", "a\xa0==1\u200b", [("a==1", 1)]),
        *((f"{word}.txt", "a==1", [("a==1", 1)]) for word in ("reqirements", "requierments", "requirement")),
        ("requirements/base.txt", "pip install -q 'a>=1' b==2", [("a>=1", 1), ("b==2", 1)]),
        ("requirements.txt", "# conda\ntensorflow=2.10.0=mkl_py310h0_0\nzlib=1.2=h5_0", [("tensorflow==2.10.0", 2)]),
        (
            "requirements.txt",
            "tensorflow @ file:///C:/b/tensorflow-2.10.0-cp310-cp310-win_amd64.whl",
            [("tensorflow==2.10.0", 1)],
        ),
        ("setup.py", SETUP, [("numpy<2", 3), ("six", 4), ("tensorflow==2.15.1", 6), ("matplotlib", 7)]),
        ("setup.cfg", "[options]\ninstall_requires =\n  a>=1  # why\n  b", [("a>=1", 3), ("b", 4)]),
        ("Pipfile", '[packages]\na = "*"\nb = {version = "==2", sys_platform = "== \'win32\'"}', [("a", 2)]),
        ("pyproject.toml", '[project]\ndependencies = ["a", "b"]\n[tool.uv.sources]\na.path = "../a"', [("b", 2)]),
        ("requirements.txt", "a @ git+https://host.example/a\nb @ file:///home/me/b\nc", [("c", 3)]),
        ("Pipfile.lock", '{"default": {\n"a": {"version": "==1"}}}', [("a==1", 2)]),
        (
            "pyproject.toml",
            POETRY,
            [("a<2.16,>=2.12", 3), ("b[x]==0.0.3.*,>=0.0.3", 4), ("d!=2.0.*,<3,>=1", 6), ("e", 8)],
        ),
        ("pyproject.toml", '[dependency-groups]\nall = [{include-group = "x"}]\nx = ["a<2"]', [("a<2", 3)]),
        (
            "environment.yml",
            ENVIRONMENT,
            [("tqdm==4.1", 9), ("tensorflow==2.15.*", 3), ("opencv-python==4.5.1.*", 4), ("numpy<2,>=1.20", 7)],
        ),
    ],
)
def test_each_format(tmp_path, name, text, needs):
    assert read(tmp_path, {name: text}) == needs
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("written", "requirement"),
    [
        ("tensorflow_intel==2.12.0", "tensorflow==2.12.0"),
        ("tensorflow-macos==2.10.0", "tensorflow==2.10.0"),
        ("tensorflow-metal==0.6.0", ""),
        ("tf-nightly-gpu-2.0-preview", "tensorflow>=2"),
        ("tf-nightly-2.0-preview==2.0.0.dev20190315", "tensorflow>=2"),
        ("pywin32==305", ""),
        ("sklearn==0.0", "scikit-learn"),
        ("pkg-resources==0.0.0", ""),
        ("pickle", ""),
        ("numpy=1.19.5", "numpy==1.19.5"),
        ("certifi @ file:///C:/b/certifi_1671487799991/work", "certifi"),
        ("-e .", ""),
        ("see the README!", ""),
    ],
)
def test_a_line_that_cannot_install_here_is_translated_with_a_reason(tmp_path, written, requirement):
    (tmp_path / "requirements.txt").write_text(written)
    line = translated(read_declarations(tmp_path)[0].needs[0], LINUX)
    assert (line.requirement, bool(line.note)) == (requirement, True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("setup.py", "setup("),
        ("environment.yml", "dependencies: [a"),
        ("Pipfile.lock", "[1]"),
        ("pyproject.toml", "project = 1"),
        ("requirements.txt", "-r gone.txt"),
        ("requirements.txt", "--no-such-option"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    [problem] = read_needs(tmp_path, LINUX)[1]
    assert name in problem


def test_a_keyword_is_not_cited_as_the_line_that_asks_for_a_package():
    assert first_lines('[project]\nkeywords = [\n  "tensorflow",\n]\ndependencies = ["tensorflow"]')["tensorflow"] == 5


@pytest.mark.parametrize(
    ("text", "is_listed"),
    [
        ("## Dependencies\n- acme", True),
        ("## Our setup\n- acme: 2.1.0\n- tensorflow-gpu: 1.9.0", True),
        ("## Umgebung\n1. **Keras**\n\n2. acme", True),
        ("## Entorno\nTensorFlow: 1.x\nKeras: 2.2.4\nacme: 0.3", True),
        ("| Name | Version |\n|---|---|\n| acme | 1.0 |\n| tensorflow | 2.x |", True),
        ("* Python dependencies: keras, acme, sklearn", True),
        ("**Libraries:** `numpy`, `keras` and `acme`.", True),
        ("Classes: cat, dog, acme", False),
        ("You need: some time, acme, and luck", False),
        ("## Results\n- acme: 0.93\n- baseline: 0.91", False),
        ("## Features\n- TensorFlow does the training\n- acme", False),
        ("- keras 2.2\n## Folders\n- acme", False),
        ("- acme\n\nIt was tested with:\n- keras 2.2", False),
        ("- keras 2.2\n- acme\n\n    pip install acme -i https://private.example/simple", False),
    ],
)
def test_a_readmes_list_of_requirements_is_told_from_its_other_lists(tmp_path, text, is_listed):
    (tmp_path / "README.md").write_text(text)
    read_readme(tmp_path / "README.md", found := Declaration("README.md"), tmp_path)
    assert ("acme" in [need.name for need in found.needs]) == is_listed


@pytest.mark.parametrize(
    ("command", "name", "text"),
    [
        ("conda env create --name a --file tf2.yml", "tf2.yml", "dependencies:\n  - tensorflow=2.5.0\n"),
        ("pip install -r ./pkgs.txt", "pkgs.txt", "tensorflow==2.5.0\n"),
    ],
)
def test_a_file_that_the_readme_installs_is_read(tmp_path, monkeypatch, command, name, text):
    monkeypatch.chdir(tmp_path)
    for file, content in {"README.md": f"Run `{command}`.", name: text, "train.py": "import tensorflow"}.items():
        (tmp_path / file).write_text(content)
    needs, _ = read_needs(tmp_path, LINUX, read_code(["train.py"]))
    assert [(need.name, need.file, need.role) for need in needs] == [("tensorflow", name, "required")]


@pytest.mark.parametrize("name", ["requirement1.txt", "requirements-app.txt"])
@pytest.mark.parametrize(
    ("others", "required"),
    [
        ({}, ["flask"]),
        ({"requirements.txt": "numpy"}, ["numpy"]),
        ({"cpu-requirements.txt": "tensorflow"}, ["tensorflow"]),
    ],
)
def test_the_readmes_file_is_followed_where_no_other_is(tmp_path, monkeypatch, name, others, required):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "backend").mkdir()
    (tmp_path / "README.md").write_text(f"cd backend\npip install -r requirements-dev.txt\npip install -r {name}")
    (tmp_path / "backend/requirements-dev.txt").write_text("pytest")
    for file, content in {name: "flask==3.0.0", "train.py": "import tensorflow", **others}.items():
        (tmp_path / "backend" / file).write_text(content)
    needs, _ = read_needs(tmp_path, LINUX, read_code(["backend/train.py"]))
    assert [need.name for need in needs if need.role == "required" and need.requirement] == required
