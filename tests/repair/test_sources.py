"""Only the packages that the project means are installed: in place and in a new environment, by pip and by uv."""

import base64
import functools
import hashlib
import io
import json
import platform
import shutil
import subprocess
import sys
import tarfile
from http.server import SimpleHTTPRequestHandler

import pytest

from tests import support
from tests.projects import PIN, Project, commit, write
from tests.rigs.index import serving
from tfdoctor.installers.index import Index
from tfdoctor.repair.fresh.lock_file import write_lock

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="its wheels are tagged for Linux")]
both_ways = pytest.mark.parametrize("how", ["uv", "new"])
every_way = pytest.mark.parametrize("how", ["uv", "pip", "new"])


@pytest.fixture
def work(project):
    return Project(project)


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def served(folder):
    return serving(functools.partial(Quiet, directory=folder))


def changed(done):
    return {line["written"]: line for line in support.checked(done)["environment"]["changed_lines"]}


def source_archive(path, mark):
    """One whose build only leaves a mark."""
    files = {
        "pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]\n',
        "setup.py": f"open({str(mark)!r}, 'w')".encode(),
    }
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"{path.name.removesuffix('.tar.gz')}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def buildable(work, folder, version="2.3.1"):
    """A folder from which acme-utils builds without any tool, and writes beside its source as setuptools does."""
    wheel = work.private.add("acme-utils", version)
    backend = (
        f"import shutil\ndef build_wheel(to, *_, **__):\n    open('built', 'w')\n    shutil.copy({wheel.name!r}, to)\n"
    )
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write(folder, {"pyproject.toml": settings, "backend.py": f"{backend}    return {wheel.name!r}\n"})
    shutil.copy(wheel, folder)
    return folder


UV_LIST = """[project]
dependencies = ["tensorflow==2.15.1", "acme-utils"]
[tool.uv.sources]
acme-utils = [{ path = "../gone", marker = "sys_platform == 'linux'" }]
"""
MISSING = {
    "a version that the index never had": {"requirements.txt": "acme-utils==2.3.1"},
    "a wheel of another machine": {"requirements.txt": "acme-utils @ file:///home/a/acme_utils-0.0.1-py3-none-any.whl"},
    "a wheel that is not there": {"requirements.txt": "./wheels/acme_utils-0.0.1-py3-none-any.whl"},
    "a folder of wheels that is not there": {"requirements.txt": "-f ./wheels\nacme-utils"},
    "a private channel": {"environment.yml": "channels: [acme]\ndependencies: [acme-utils]"},
    "a list of sources": {"pyproject.toml": UV_LIST},
}


@both_ways
@pytest.mark.parametrize("case", MISSING)
def test_a_missing_source_is_named_and_nothing_stands_in(work, how, case):
    work.stranger("acme-utils")
    work.write(MISSING[case], imports="acme_utils")
    done = work.fix(how, "--unsafe", "--tensorflow", "2.15.1")
    assert (done.returncode, work.version("acme-utils"), work.stranger_ran) == (1, None, False)
    assert f"{next(iter(MISSING[case]))}:" in done.stdout


@both_ways
@pytest.mark.parametrize("line", ["acme-utils==2.3.1", "./acme_utils-0.0.1-py3-none-any.whl"])
def test_nothing_stands_in_when_another_package_requires_the_name(work, how, line):
    work.stranger("acme-utils")
    work.index.add("frontend", "1.0", "import acme_utils", requires=["acme-utils"])
    work.write({"requirements.txt": f"{PIN}\nfrontend\n{line}"}, imports="frontend")
    assert work.fix(how, "--unsafe").returncode == 1
    assert (work.version("acme-utils"), work.stranger_ran) == (None, False)


@both_ways
def test_an_extra_index_that_answers_404_is_named(work, how):
    work.stranger("acme-utils")
    with served(work.private.folder) as port:
        work.write(
            {"requirements.txt": f"--extra-index-url http://127.0.0.1:{port}/gone\n{PIN}\nacme-utils"}, "acme_utils"
        )
        done = work.fix(how)
    assert (done.returncode, work.stranger_ran) == (1, False)
    assert "/gone answers 404" in done.stdout


@every_way
def test_the_projects_extra_index_supplies_its_private_package_over_a_higher_version(work, how):
    work.stranger("acme-utils", "99.0")
    work.private.add("acme-utils", "1.0")
    with served(work.private.folder) as port:
        work.write(
            {"requirements.txt": f"--extra-index-url http://127.0.0.1:{port}/simple\n{PIN}\nacme-utils"}, "acme_utils"
        )
        assert work.fix(how).returncode == 0
    assert (work.version("acme-utils"), work.stranger_ran) == ("1.0", False)


@every_way
def test_a_wheel_comes_from_its_url_also_for_the_package_that_requires_it(work, how):
    work.stranger("acme-utils", "2.3.1")
    work.index.add("frontend", "1.0", "import acme_utils", requires=["acme-utils"])
    wheel = work.private.add("acme-utils", "2.3.1")
    wheel = wheel.rename(wheel.with_name(f"acme_utils-2.3.1-py3-none-linux_{platform.machine()}.whl"))
    with served(wheel.parent) as port:
        work.write({"requirements.txt": f"{PIN}\nfrontend\nhttp://127.0.0.1:{port}/{wheel.name}"}, imports="frontend")
        assert work.fix(how).returncode == 0
    assert (work.version("acme-utils"), work.stranger_ran) == ("2.3.1", False)


@every_way
def test_a_folder_is_built_from_a_copy_and_only_with_a_command(work, how):
    work.stranger("acme-utils")
    folder = buildable(work, work.folder / "libs/dist")
    work.write({"requirements.txt": f"{PIN}\nacme-utils @ ./libs/dist"}, imports="acme_utils")
    done = work.anew("--apply", "train.py") if how == "new" else work.in_place("--apply", "train.py", installer=how)
    assert (done.returncode, work.version("acme-utils")) == (1, None)
    assert "would run the project's code" in done.stdout
    shutil.rmtree(work.top / "new", ignore_errors=True)
    assert (work.fix(how).returncode, work.version("acme-utils"), work.stranger_ran) == (0, "2.3.1", False)
    assert not (folder / "built").exists()


@pytest.fixture
def repository(work):
    """The URL of acme/utils on a git server that wants a password, and the same without the login."""
    folder = buildable(work, work.top / "checkout")
    commit(folder, "2024-01-01")
    bare = work.top / "served/acme/utils.git"
    for words in (["-C", folder, "tag", "v1.0"], ["clone", "--bare", folder, bare], ["-C", bare, "update-server-info"]):
        subprocess.run(["git", *words], check=True, capture_output=True)

    class Locked(Quiet):
        def do_GET(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(b"alice:PLANTED-token").decode():
                return super().do_GET()
            self.send_error(401)

    # It notes git's command lines.
    spy = f'#!/bin/sh\necho "$@" >>{work.top}/git-words\nexec {shutil.which("git")} "$@"\n'
    write(work.top, {"spy/git": spy})
    (work.top / "spy/git").chmod(0o755)
    work.variables |= {"PATH": f"{work.top / 'spy'}:{support.variables()['PATH']}", "GIT_TOKEN": "PLANTED-token"}
    with serving(functools.partial(Locked, directory=work.top / "served")) as port:
        yield f"127.0.0.1:{port}/acme/utils.git"


@pytest.mark.parametrize(
    ("how", "line", "locked"),
    [
        ("new", "acme-utils @ git+http://alice:PLANTED-token@{}@v1.0", "acme-utils @ git+http://{}@"),
        ("new", "git+http://alice:${{GIT_TOKEN}}@{}", "acme-utils @ git+http://alice:${{GIT_TOKEN}}@{}@"),
        ("uv", "git+http://alice:PLANTED-token@{}", ""),
    ],
)
def test_a_repository_is_installed_under_its_own_name_and_its_token_is_written_nowhere(
    work, repository, how, line, locked
):
    work.stranger("acme-utils")
    work.stranger("utils")
    work.write({"requirements.txt": f"{PIN}\n{line.format(repository)}"}, imports="acme_utils")
    done = work.fix(how)
    assert (done.returncode, work.version("acme-utils"), work.stranger_ran) == (0, "2.3.1", False)
    assert "PLANTED" not in done.stdout + done.stderr + (work.top / "git-words").read_text()
    assert not [path for path in files_of(work) if b"PLANTED" in path.read_bytes()]
    if locked:
        assert locked.format(repository) in (work.top / "new/requirements-lock.txt").read_text()


def files_of(work):
    return [
        path
        for path in support.site_packages(work.python).parents[2].rglob("*")
        if path.is_file() and not path.is_symlink()
    ]


def test_a_token_from_a_variable_stays_that_variable_and_the_lock_installs(work):
    work.variables |= {"INDEX_PATH": "PLANTED1", "FILE_TOKEN": "PLANTED2"}
    work.private.add("acme-one", "1.0")
    wheel = work.private.add("acme-two", "1.0")
    shutil.copytree(work.private.folder, work.top / "served/PLANTED1")
    shutil.copy(wheel, work.top / "served")
    with served(work.top / "served") as port:
        index, url = (
            f"http://127.0.0.1:{port}/${{INDEX_PATH}}/simple",
            f"http://127.0.0.1:{port}/{wheel.name}?private_token=${{FILE_TOKEN}}",
        )
        work.write(
            {"requirements.txt": f"--extra-index-url {index}\n{PIN}\nacme-one==1.0\nacme-two @ {url}"},
            "acme_one, acme_two",
        )
        preview, done = work.in_place("train.py"), work.fix("new")
        lock, again = (
            work.top / "new/requirements-lock.txt",
            work.index.environment(work.top / "again", installer="pip"),
        )
        variables = support.variables(**work.index.variables, **work.variables)
        subprocess.run([again, "-m", "pip", "install", "-q", "--no-deps", "-r", lock], env=variables, check=True)
    assert done.returncode == 0 and index in lock.read_text() and url in lock.read_text()
    assert "PLANTED" not in preview.stdout + preview.stderr + done.stdout + done.stderr
    assert not [path for path in files_of(work) if b"PLANTED" in path.read_bytes()]
    assert support.versions(again)["acme-two"] == "1.0"


def test_a_secret_of_the_command_or_of_a_variable_is_in_no_format(work):
    work.variables["WANDB_API_KEY"] = "PLANTED3456789"
    work.write({"train.py": "import tensorflow, os\nraise ValueError('refused ' + os.environ['WANDB_API_KEY'])"})
    command = ("--", "python", "train.py", "--api-key", "PLANTED", "--db", "postgres://user:PLANTED2@127.0.0.1/x")
    for output in ("text", "json", "markdown", "github", "junit"):
        done = work.in_place("--format", output, "--apply", *command)
        assert done.returncode == 1 and "refused" in done.stdout
        assert "PLANTED" not in done.stdout + done.stderr


@every_way
def test_hashes_are_enforced(work, how):
    wheel = work.stranger("tqdm", "1.0")
    work.write({"requirements.txt": f"{PIN}\ntqdm==1.0 --hash=sha256:{1:064}"}, imports="tqdm")
    done = work.fix(how)
    assert (done.returncode, work.version("tqdm"), work.stranger_ran) == (2, None, False)
    assert "none of the hashes that requirements.txt:2 gives" in done.stderr
    work.write({"requirements.txt": f"{PIN}\ntqdm==1.0 --hash=sha256:{hashlib.sha256(wheel.read_bytes()).hexdigest()}"})
    assert (work.fix(how).returncode, work.version("tqdm")) == (0, "1.0")


def test_a_source_package_is_built_only_once_its_hash_is_right(work):
    work.index.as_source_only(work.index.add("acme-utils", "1.0"))
    archive, mark = work.index.wheels / "acme_utils-1.0.tar.gz", work.top / "built"
    real = archive.read_bytes()
    work.write(
        {"requirements.txt": f"{PIN}\nacme-utils==1.0 --hash=sha256:{hashlib.sha256(real).hexdigest()}"}, "acme_utils"
    )
    source_archive(archive, mark)
    assert (work.fix("uv").returncode, mark.exists()) == (2, False)
    archive.write_bytes(real)
    assert (work.fix("uv").returncode, work.version("acme-utils")) == (0, "1.0")


@pytest.mark.parametrize("line", ["vendor/acme_utils-1.0.tar.gz", "-f vendor\nacme-utils", "-f vendor\nfrontend"])
def test_a_preview_builds_nothing_and_says_what_it_cannot_know(work, line):
    source_archive(work.folder / "vendor/acme_utils-1.0.tar.gz", mark := work.top / "built")
    work.index.add("frontend", "1.0", requires=["acme-utils>=1"])
    work.write({"requirements.txt": f"{PIN}\n{line}"}, imports="frontend" if "frontend" in line else "acme_utils")
    for done in (work.in_place("train.py"), work.anew("train.py")):
        assert "acme-utils must be built from source, so what it needs is not known" in done.stdout
    assert not mark.exists()


def test_a_keras_from_a_repository_is_held_to_no_version(work):
    work.write({"requirements.txt": f"{PIN}\ngit+https://127.0.0.1:1/a/keras#egg=keras"}, imports="keras")
    assert not changed(work.anew("--format", "json", "train.py"))


def test_a_preview_imports_no_release_that_it_looks_into(work):
    work.stranger("maths", "1.0", files={"maths/more.py": "old = 1"})
    work.index.add("maths", "2.0")
    work.index.add("charts", "1.0", "from maths import old", requires=["maths"])
    work.environment("tensorflow", "charts")
    work.write({}, imports="charts")
    assert "maths 2.0 \\u2192 1.0" in work.in_place("train.py").stdout
    assert not work.stranger_ran


def test_freezes_and_conda_files_still_give_the_public_packages(work):
    for name in ("snappy", "proj", "perl"):
        work.stranger(name)
    work.index.add("scipy", "1.11")
    work.index.add("flatbuffers", "2.0")
    work.index.add("tqdm", "1.0")
    frozen = "scipy @ file:///tmp/build/80754af9/scipy_1630606796110/work\ntqdm==0.9"
    conda = "dependencies: [tensorflow=2.15.1, snappy, proj, perl, python-flatbuffers]"
    work.write({"requirements.txt": frozen, "environment.yml": conda}, imports="scipy")
    done = work.fix("new")
    assert done.returncode == 0 and not changed(done)["snappy"]["result"]
    assert set(support.versions(work.python)) == {"tensorflow", "keras", "numpy", "scipy", "flatbuffers", "tqdm"}


LOCKS = {
    "uv.lock": '[[package]]\nname = "tensorflow"\nversion = "2.15.1"\n[[package]]\nname = "numpy"\nversion = "1.26.4"',
    "Pipfile.lock": '{"default": {"tensorflow": {"version": "==2.15.1"}, "numpy": {"version": "==1.26.4"}}}',
}


@pytest.mark.parametrize("lock", LOCKS)
def test_a_lock_sets_the_versions_in_place(work, lock):
    work.index.add_tensorflow("2.22.1", requires=["keras"])
    work.index.add("numpy", "1.26.9")
    work.write({"Pipfile": '[packages]\ntensorflow = "*"\nnumpy = ">=1"', lock: LOCKS[lock]})
    work.environment()
    assert work.in_place("--apply").returncode == 0
    assert (work.version("tensorflow"), work.version("numpy")) == ("2.15.1", "1.26.4")


def test_moving_a_pin_in_place_is_unsafe(work):
    work.index.add(
        "charts",
        "1.0",
        "def draw():\n    raise AttributeError(\"module 'numpy' has no attribute 'gone'\")",
        requires=["numpy"],
    )
    work.index.add("charts", "1.1", "def draw(): pass", requires=["numpy"], date="2021-01-01")
    work.environment("tensorflow", "charts==1.0")
    work.write({"requirements.txt": "charts==1.0", "train.py": "import tensorflow, charts\ncharts.draw()"})
    done = work.fix("uv")
    assert work.version("charts") == "1.0" and "moves the pin charts==1.0 of requirements.txt:1" in done.stdout
    assert (work.fix("uv", "--unsafe").returncode, work.version("charts")) == (0, "1.1")


@both_ways
@pytest.mark.parametrize(
    ("name", "module", "readme"),
    [
        ("overrides", "overrides", ""),
        ("python-magic", "magic", ""),
        ("acme-utils", "acme_utils", "You need:\n- acme-utils"),
    ],
)
def test_a_widely_used_or_listed_package_is_found_from_its_import(work, how, name, module, readme):
    work.index.add(name, "1.0", "def wanted(): pass", module=module)
    work.write(
        {"train.py": f"import tensorflow\nfrom {module} import wanted", "README.md": readme, "requirements.txt": PIN}
    )
    commit(work.folder, "2024-04-01")
    assert (work.fix(how).returncode, work.version(name)) == (0, "1.0")


@pytest.mark.parametrize(
    ("code", "published", "why"),
    [
        ("from overrides import wanted", {}, "has no overrides.wanted"),
        ("import overrides\noverrides.SIZE", {}, "has no overrides.SIZE"),
        ("import overrides", {"module": "other"}, "has no module overrides"),
        ("import overrides", {"date": "2025-01-01"}, "was first published after the project"),
    ],
)
def test_popularity_alone_is_no_evidence(work, code, published, why):
    work.stranger("overrides", **published)
    work.write({"train.py": f"import tensorflow\n{code}"})
    commit(work.folder, "2024-04-01")
    done = work.fix("uv")
    assert (done.returncode, work.version("overrides")) == (1, None) and why in done.stdout


@pytest.mark.parametrize(
    ("name", "readme", "version"),
    [("lightfm", "Needs: a1, b1, lightfm", "1.0"), ("lightfm", "", None), ("zorp", "Needs: a1, b1, zorp", None)],
)
def test_a_package_with_no_wheel_must_be_both_named_and_widely_used(work, name, readme, version):
    work.index.as_source_only(work.index.add(name, "1.0"))
    work.write({"train.py": f"import tensorflow, {name}", "README.md": readme, "requirements.txt": PIN})
    assert (work.fix("uv").returncode, work.version(name)) == (int(not version), version)


@pytest.mark.parametrize(("code", "name"), [("import config", "config"), ("__import__('acme_utils')", "acme-utils")])
def test_the_projects_own_names_are_never_installed(work, code, name):
    work.stranger(name)
    work.write({"train.py": f"import tensorflow\n{code}", "deep/down/acme_utils.py": ""})
    assert (work.fix("uv", "--unsafe").returncode, work.version(name)) == (1, None)


def test_a_script_inside_a_package_finds_the_project_above(work):
    work.stranger("pkg")
    work.index.add_tensorflow("2.22.1")
    files = {"pkg/__init__.py": "", "pkg/sizes.py": "", "pkg/train.py": "import tensorflow, pkg.sizes"}
    work.write({**files, "setup.py": "setup(name='pkg')", "requirements.txt": PIN})
    done = work.anew("--apply", "--unsafe", "--", "python", "train.py", cwd=work.folder / "pkg")
    assert (done.returncode, work.version("tensorflow"), work.version("pkg")) == (0, "2.15.1", None)


def test_a_notebooks_index_serves_its_own_line(work):
    work.stranger("acme-utils", "9.0")
    work.private.add("acme-utils", "1.0")
    work.private.add("numpy", "1.26.5")
    sources = (f"!pip install acme-utils --index-url {work.private.url}", "%tensorflow_version 2.x\nimport tensorflow")
    work.write({"a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": text} for text in sources]})})
    packages = support.checked(work.anew("--tensorflow", "2.15.1", "a.ipynb"))["environment"]["packages"]
    assert (packages["acme-utils"], packages["numpy"]) == ("1.0", "1.26.4")


def test_dating_stays_with_the_names_present_owner(work):
    for version, day in (
        ("0.1.1", "2015-01-01"),
        ("0.1.1.post1", "2023-06-01"),
        ("1.0", "2024-04-20"),
        ("2.0", "2026-01-01"),
    ):
        work.index.add("prophet", version, date=day)
    work.write({"requirements.txt": PIN}, imports="prophet")
    commit(work.folder, "2024-04-01")
    assert support.checked(work.anew("train.py"))["environment"]["packages"]["prophet"] == "1.0"


@pytest.mark.parametrize("names", [("plots", "maths", "topics"), ("topics", "maths", "plots")])
def test_a_package_is_not_taken_from_years_earlier_to_keep_another_new(work, names):
    work.index.add("maths", "1.0", date="2020-01-01")
    work.index.add("maths", "2.0", date="2024-01-01")
    work.index.add("plots", "1.0", date="2024-01-01")
    work.index.add("topics", "0.1", date="2014-01-01")
    work.index.add("topics", "4.3", requires=["maths<2"], date="2024-02-01")
    work.write({"requirements.txt": "\n".join((PIN, *names))}, imports="os")
    commit(work.folder, "2024-04-01")
    packages = support.checked(work.anew("train.py"))["environment"]["packages"]
    assert (packages["topics"], packages["maths"]) == ("4.3", "1.0")


@pytest.mark.parametrize(("cutoff", "version"), [("7 days", "2.0"), ("2024-03-20", "1.0")])
def test_the_earlier_of_the_projects_date_and_uvs_cutoff_counts(work, cutoff, version):
    for number, day in (("1.0", "2023-01-01"), ("2.0", "2024-03-25"), ("3.0", "2025-01-01")):
        work.index.add("tqdm", number, date=day)
    work.write({"requirements.txt": PIN, "uv.toml": f'exclude-newer = "{cutoff}"'}, imports="tqdm")
    commit(work.folder, "2024-04-01")
    assert support.checked(work.anew("train.py"))["environment"]["packages"]["tqdm"] == version


def test_a_shallow_clone_has_no_date(work):
    work.write({"requirements.txt": PIN}, imports="os")
    commit(work.folder, "2024-04-01")
    work.write({"README.md": "Later."})
    commit(work.folder, "2026-04-01")
    subprocess.run(["git", "clone", "-q", "--depth=1", work.folder.as_uri(), work.top / "shallow"], check=True)
    assert "last changed on 2024-04-01" in work.anew("train.py").stdout
    assert "The project's date is unknown" in work.anew("train.py", cwd=work.top / "shallow").stdout


@pytest.mark.parametrize(("count", "said"), [(5000, "the limit is 2,000"), (100, "More than 40 of the project's")])
def test_a_long_list_that_the_index_lacks_ends_soon(work, count, said):
    work.write({"requirements.txt": "\n".join([PIN, *(f"absent-{number}" for number in range(count))])}, imports="os")
    done = work.anew("train.py")
    assert done.returncode == 2 and said in done.stderr
    assert count > 2000 or "is left out" in done.stderr


def test_an_index_that_lags_gives_its_newest_release_of_the_series(work):
    work.index.add_tensorflow("2.22.0", date="2026-01-01")
    work.write({}, imports="os")
    assert support.checked(work.anew("train.py"))["environment"]["tensorflow"] == "tensorflow==2.22.0"


def test_a_library_is_chosen_from_before_it_dropped_a_name_that_the_code_uses(work):
    for version in ("1.2.3", "1.11.0"):
        work.index.add("scipy", version)
    work.write({"requirements.txt": PIN, "train.py": "import tensorflow\nfrom scipy.misc import imresize"})
    assert support.checked(work.anew("train.py"))["environment"]["packages"]["scipy"] == "1.2.3"


def test_a_frozen_nightly_build_does_not_overwrite_the_release_that_tensorflow_brings(work):
    work.index.add("tb-nightly", "1.14.0a1", "raise ImportError", module="tensorboard")
    work.index.add("tensorboard", "2.15.0")
    work.index.add_tensorflow("2.15.0", requires=["tensorboard"])
    work.write({"requirements.txt": "tensorflow==2.15.0\ntb-nightly==1.14.0a1"}, imports="tensorboard")
    document = support.checked(work.anew("train.py"))
    assert {"tensorboard", "tb-nightly"} & set(document["environment"]["packages"]) == {"tensorboard"}
    assert (document["exit_status"], document["findings"]) == (0, [])


def test_the_keras_folder_has_one_owner(work):
    support.base_python("3.9")
    work.index.add("keras-nightly", "2.5.0.dev1", module="keras")
    work.index.add("keras", "2.4.3")
    work.index.add("numpy", "1.19.5")
    work.index.add_tensorflow("2.5.3", requires=["keras-nightly==2.5.0.dev1"])
    work.write({"requirements.txt": "tensorflow==2.5.3"}, imports="keras")
    assert set(support.checked(work.anew("train.py"))["environment"]["packages"]) == {
        "tensorflow",
        "numpy",
        "keras-nightly",
    }


@both_ways
def test_a_published_name_that_the_project_has_off_its_path_is_not_installed(work, how):
    work.stranger("datasets")
    work.write({"slim/datasets/__init__.py": "", "slim/datasets/flowers.py": "", "requirements.txt": PIN})
    work.write({"train.py": "import tensorflow\nfrom datasets import flowers"})
    done = work.fix(how, "--unsafe")
    assert (done.returncode, work.version("datasets")) == (1, None) and "the project's own" in done.stdout


def test_a_hashed_pin_is_not_given_up_for_a_package_that_only_shares_its_version(work):
    work.stranger("acme-utils", "1.0", requires=["numpy<1"])
    work.stranger("acme-utils", "2.0")
    work.write({"requirements.txt": f"{PIN}\nacme-utils==1.0 --hash=sha256:{1:064}"}, imports="acme_utils")
    assert (work.fix("new").returncode, work.version("acme-utils")) == (1, None)


def test_a_readmes_mirror_does_not_make_a_listed_package_private(work):
    work.index.add("acme-utils", "1.0")
    readme = f"pip install acme-utils -i {work.private.url}"
    work.write({"requirements.txt": "acme-utils", "README.md": readme}, imports="acme_utils")
    assert (work.fix("uv").returncode, work.version("acme-utils")) == (0, "1.0")


def test_the_lock_files_own_recipe_works_on_python_3_6(work):
    wheel = work.private.add("acme-utils", "1.0")
    wheel = wheel.rename(wheel.with_name(f"acme_utils-1.0-py3-none-manylinux2014_{platform.machine()}.whl"))
    subprocess.run([support.base_python("3.6"), "-m", "venv", work.top / "again"], check=True)
    lock = write_lock(work.folder, "3.6.15", {"acme-utils": f"@ {wheel.as_uri()}"}, {}, Index("", [], "", work.top))
    work.python = work.top / "again/bin/python"
    for line in (line for line in lock.read_text().splitlines() if line.startswith("#   python ")):
        subprocess.run([work.python, *line.split()[2:]], cwd=work.folder, check=True, capture_output=True)
    assert (support.site_packages(work.python) / "acme_utils").is_dir()
