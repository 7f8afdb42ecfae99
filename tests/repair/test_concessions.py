"""Which pins are given up, with a resolver that is only a function."""

from tfdoctor.installers.tools import Refused
from tfdoctor.logs.failure import Refusal
from tfdoctor.project.declared import blank_need, filled
from tfdoctor.repair.concessions import conceding, loosening


def test_a_pin_holds_again_once_the_package_that_was_at_fault_is_left_out():
    pins = {name: filled(blank_need("", "requirements.txt", 1), f"{name}==1") for name in ("bio", "maths")}

    def attempt(concessions, refusals, _):
        lines = conceding(pins, concessions)
        if "bio" not in lines:
            return [line.requirement for line in lines.values()]
        read = Refusal(installer="uv", reason="conflict", involved=tuple(lines))
        refusals.append((lines, Refused("they conflict", read=read)))
        return None

    assert loosening(attempt, {}) == ["maths==1"]
