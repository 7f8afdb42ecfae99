import tempfile
from pathlib import Path

import pytest

from tests import support
from tfdoctor.collect.target import interpreter_in


def pytest_collection_modifyitems(items):
    """The GPU tests go first, so that their wheels are gone before the other environments fill the disk."""
    items.sort(key=lambda item: item.path.name != "test_stand_in_gpu.py")


@pytest.fixture
def project():
    """An empty working folder, on the cache's file system so that hard links work."""
    support.CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=support.CACHE) as folder:
        yield Path(folder).resolve()


@pytest.fixture
def patient(project):
    """Makes a copy of a shared environment in the project, to be broken by installing `requirements` into it."""

    def copy(source, *requirements):
        python = interpreter_in(support.linked_copy(Path(source).parent.parent, project / "my env"))
        if requirements:
            support.install(python, *requirements)
        return python

    return copy
