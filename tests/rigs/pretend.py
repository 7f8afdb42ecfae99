"""A pretend TensorFlow and its neighbours, as real wheels on an index in a local folder. A whole fix takes seconds.

    index = pretend.standard_index(project / "index")
    index.add("plots", "1.0", "from numpy import gone", requires=["numpy"], date="2021-03-01")
    python = index.environment(project / "env", "tensorflow", "protobuf==4.25.3", installer="pip")
    support.report("fix", "--apply", "--python", python, env=index.variables)

The installers, the probes and the command line are the real ones. The self-test's arithmetic is not checked.
"""

import base64
import hashlib
import io
import os
import shutil
import subprocess
import tarfile
import zipfile
from pathlib import Path

from packaging.utils import canonicalize_name

from tests import support

TENSORFLOW = "2.22.0"
OLD_PROTOBUF, NEW_PROTOBUF = "4.25.3", "6.33.0"
ANYTHING = Path(__file__).with_name("anything.py").read_text()


def answering_anything(fails=None, lacks=()):
    """The source of a module that has every name and submodule, except those in `lacks`.

    `fails` maps a name, at any depth, to the exception that using it raises: {"fit": "ValueError('no')"}.
    """
    return f"{ANYTHING}\nanswer_anything(globals(), fails={fails or {}!r}, lacks={tuple(lacks)!r})\n"


class Index:
    """`wheels` is the plain folder of wheels, and `url` the index over it, with upload dates unless told otherwise."""

    def __init__(self, folder, dates=True):
        self.folder, self.wheels, self._dates = Path(folder), Path(folder, "wheels"), dates
        self.wheels.mkdir(parents=True)
        self.url = (self.folder / "simple").as_uri()

    @property
    def variables(self):
        """With these, pip and uv see this index alone and keep their caches beside it."""
        return {
            **dict.fromkeys(("PIP_EXTRA_INDEX_URL", "PIP_CONSTRAINT"), ""),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": self.url,
            "PIP_CACHE_DIR": self.folder / "pip-cache",
            "UV_DEFAULT_INDEX": self.url,
            "UV_CACHE_DIR": self.folder / "uv-cache",
        }

    def add(
        self,
        name,
        version,
        code="",
        *,
        requires=(),
        date="2020-01-01",
        module=None,
        files=None,
        scripts=None,
        tag="py3",
    ):
        """Publish a wheel whose module holds `code`. `files` are more files, and `scripts` maps names to entry points.

        A file under `data/` is installed relative to the prefix.
        """
        stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
        module = (module or name.replace("-", "_")).replace(".", "/")
        headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
        contents = {f"{module}/__init__.py": f"__version__ = {version!r}\n{code}\n"}
        for path, text in (files or {}).items():
            contents[f"{stem}.data/{path}" if path.startswith("data/") else path] = text
        contents[f"{stem}.dist-info/METADATA"] = "\n".join([*headers, *(f"Requires-Dist: {r}" for r in requires), ""])
        contents[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}-none-any\n"
        if scripts:
            lines = "".join(f"{script} = {target}\n" for script, target in scripts.items())
            contents[f"{stem}.dist-info/entry_points.txt"] = f"[console_scripts]\n{lines}"
        wheel = _write_wheel(self.wheels / f"{stem}-{tag}-none-any.whl", stem, contents)
        page = self.folder / "simple" / canonicalize_name(name) / "index.html"
        page.parent.mkdir(parents=True, exist_ok=True)
        uploaded = f' data-upload-time="{date}T12:00:00Z"' if self._dates else ""
        with page.open("a") as file:
            file.write(f'<a href="../../wheels/{wheel.name}"{uploaded}>{wheel.name}</a>\n')
        return wheel

    def as_source_only(self, wheel, built_with=(), setup=""):
        """Replace a published wheel by a source archive that builds it, or that has only this setup.py."""
        stem = "-".join(wheel.name.split("-")[:2])
        files = {
            "pyproject.toml": f"[build-system]\nrequires = {list(built_with)}\n"
            'build-backend = "backend"\nbackend-path = ["."]\n'.encode(),
            "backend.py": f"import shutil\ndef build_wheel(to, *_, **__):\n    shutil.copy({wheel.name!r}, to)\n"
            f"    return {wheel.name!r}\n".encode(),
            wheel.name: wheel.read_bytes(),
        }
        if setup:
            about = "Metadata-Version: 2.2\nName: {}\nVersion: {}\n".format(*stem.split("-"))
            files = {"setup.py": setup.encode(), "PKG-INFO": about.encode()}
        with tarfile.open(self.wheels / f"{stem}.tar.gz", "w:gz") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(f"{stem}/{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        wheel.unlink()
        page = self.folder / "simple" / canonicalize_name(stem.partition("-")[0]) / "index.html"
        page.write_text(page.read_text().replace(wheel.name, f"{stem}.tar.gz"))

    def add_tensorflow(self, version, code="", *, name="tensorflow", requires=(), fails=None, lacks=(), **more):
        """A TensorFlow that runs `code` as it is imported, and then passes the self-test unless `fails` says not."""
        source = f"import numpy\n{code}\n{answering_anything(fails, lacks)}"
        return self.add(name, version, source, requires=["numpy", *requires], module="tensorflow", **more)

    def environment(self, prefix, *requirements, installer="uv", python=support.OWN_PYTHON):
        """A virtual environment that `installer`, "pip" or "uv", has filled. Returns its Python."""
        interpreter = support.make_environment(prefix, python=python)
        if installer == "pip":
            source = support.site_packages(support.shared_environment("pip", python=python))
            for folder in source.glob("pip*"):
                _link_or_copy(folder, support.site_packages(interpreter) / folder.name)
        for requirement in requirements:
            self.install(interpreter, requirement, installer=installer)
        return interpreter

    def broken_environment(self, prefix, installer="uv"):
        """The standard index's TensorFlow with a protobuf that is too old for it."""
        python = self.environment(prefix, installer=installer)
        packages = (f"tensorflow=={TENSORFLOW}", "numpy", "keras", f"protobuf=={OLD_PROTOBUF}")
        self.install(python, "--no-deps", *packages, installer=installer)
        return python

    def install(self, python, *requirements, installer="uv"):
        """As a user would, whatever that breaks."""
        by_uv = [support.find_uv_bin(), "pip", "install", "--python", python]
        command = [python, "-m", "pip", "install"] if installer == "pip" else by_uv
        variables = support.variables(**self.variables)
        done = subprocess.run([*command, "-q", *requirements], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def standard_index(folder, dates=True):
    """TensorFlow 2.22 with NumPy, Keras and protobuf. With OLD_PROTOBUF, its import fails as the real one's does."""
    index = Index(folder, dates)
    index.add("numpy", "2.3.0", answering_anything(), date="2025-06-07")
    index.add("keras", "3.12.0", answering_anything(), date="2025-10-27")
    for version, date, files in (
        (OLD_PROTOBUF, "2024-02-15", {"google/protobuf/service.py": ""}),
        (NEW_PROTOBUF, "2025-10-15", {"google/protobuf/runtime_version.py": ""}),
    ):
        index.add("protobuf", version, module="google.protobuf", files=files, date=date)
    needs = ["keras>=3.12", "protobuf>=6.31.1"]
    index.add_tensorflow(TENSORFLOW, "from google.protobuf import runtime_version", requires=needs, date="2026-01-01")
    return index


def _write_wheel(path, stem, contents):
    rows = []
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in contents.items():
            wheel.writestr(name, data := text.encode())
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            rows.append(f"{name},sha256={digest},{len(data)}\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "".join([*rows, f"{stem}.dist-info/RECORD,,\n"]))
    return path


def _link_or_copy(source, target):
    same_disk = source.stat().st_dev == target.parent.stat().st_dev
    shutil.copytree(source, target, copy_function=os.link if same_disk else shutil.copy2)
