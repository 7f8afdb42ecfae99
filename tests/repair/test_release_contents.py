"""What a release has, by its files alone."""

import pytest

from tfdoctor.finding import Sought
from tfdoctor.repair.release_contents import has


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("races = {}", True),
        ("try:\n    from other import a as races\nexcept ImportError:\n    pass", True),
        ("def load():\n    global races\n    races = {}", True),
        ("def __getattr__(name):\n    return name == 'races'", True),
        ("globals()['races'] = {}", True),
        ("def pick():\n    races = []  # The races.", False),
    ],
)
def test_a_module_has_a_name_only_if_it_can_set_it(tmp_path, source, expected):
    (tmp_path / "game").mkdir()
    (tmp_path / "game/env.py").write_text(source)
    assert has(tmp_path, Sought("game", "name", "game.env", "races")) == expected
