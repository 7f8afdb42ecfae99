"""Ends each of a program's own loops once a round of it has trained.

The witness loads it, and hands it to short_training.py. Python 2.7 must be able to load it too.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

# A shorter loop is more often over folds or models than over epochs, and each of its rounds may be needed later.
_MOST_WHOLE_ROUNDS = 5
_OVER_A_RANGE = r"\s*for [\w, ]+ in x?range\((?!.*range\()"
_OVER_ANYTHING = r"\s*for [^\]}]+ in .*:\s*(#|$)"


class Loops:
    """A program's own `for` loop ends once a round has trained. One over a range still gets its last round."""

    def __init__(self, mark):
        # type: (str) -> None
        self._mark, self._steps = mark, 0
        # The steps of a tf.function are seen only at its first call, so the loops that led to one are remembered.
        self._known = set()  # type: set[tuple[object, int]]

    def note_a_step(self):
        # type: () -> None
        self._steps += 1
        open(self._mark, "a").close()

    def reach_into_the_program(self):
        # type: () -> None
        builtins = vars(sys.modules.get("builtins" if sys.version_info[0] > 2 else "__builtin__"))
        for module in list(sys.modules.values()):
            names = vars(module) if type(module) is type(sys) else {}
            if not _is_the_programs(names):
                continue
            for function in ("range", "xrange"):
                # six.moves gives either function under either name.
                used = names.get(function, builtins.get(function))
                if used is builtins["range"] or used is builtins.get("xrange", self):
                    names[function] = self._in_place_of(used)
            for owner in [one for one in names.values() if _is_a_class(one)] + [module]:
                for name, value in list(vars(owner).items()):
                    if _is_the_programs_generator(value):
                        setattr(owner, name, self._in_place_of_generator(value))

    def _in_place_of_generator(self, original):
        # type: (Any) -> Any
        """Keras may be given the result, and takes only a real generator."""
        import functools

        @functools.wraps(original)
        def batches(*placed, **named):  # type: ignore[no-untyped-def]
            # This line first runs when the first batch is asked for, so the caller is whoever takes the batches.
            caller, whole = sys._getframe(1), original(*placed, **named)
            loop = _is_the_programs(caller.f_globals) and _loop_at(caller, _OVER_ANYTHING)
            for item in self._cut(whole, loop, []) if loop else whole:
                yield item

        return _as_it_is(batches)

    def _in_place_of(self, original):
        # type: (Any) -> Any
        def numbers(*limits):  # type: ignore[no-untyped-def]
            caller = sys._getframe(1)
            if "autograph" in caller.f_code.co_filename:
                # Under tf.function a limit may be a tensor, and AutoGraph has its own `range` for that.
                name = caller.f_globals["__name__"].partition("autograph")[0] + "autograph.operators.py_builtins"
                return getattr(sys.modules.get(name), "range_", original)(*limits)
            whole, loop = original(*limits), _loop_at(caller, _OVER_A_RANGE)
            return self._cut(whole, loop, [whole[-1]]) if loop and len(whole) > _MOST_WHOLE_ROUNDS else whole

        return _as_it_is(numbers)

    def cut_loops_over(self, owner):
        # type: (Any) -> None
        original = vars(owner)["__iter__"]

        def items(whole):  # type: ignore[no-untyped-def]
            caller = sys._getframe(1)
            loop = _is_the_programs(caller.f_globals) and _loop_at(caller, _OVER_ANYTHING)
            # A progress bar knows its length, and may well be over a few folds.
            is_short = 0 < (getattr(whole, "total", None) or 0) <= _MOST_WHOLE_ROUNDS
            if not loop or is_short:
                return original(whole)
            numbers = getattr(whole, "iterable", ())  # type: Any
            return self._cut(original(whole), loop, [numbers[-1]] if _is_a_range(numbers) else [])

        owner.__iter__ = _as_it_is(items)

    def _cut(self, whole, loop, ending):
        # type: (Any, Any, list[int]) -> Any
        for item in whole:
            steps = self._steps
            yield item
            if self._steps > steps or loop in self._known:
                self._known.add(loop)
                self._steps += 1
                for last in ending:
                    if last != item:
                        yield last
                return


def _is_a_class(value):
    # type: (Any) -> bool
    """Python 2 has two kinds."""
    return issubclass(type(value), type) or type(value).__name__ == "classobj"


def _is_the_programs_generator(value):
    # type: (Any) -> bool
    """One that hands out batches, going by its name. The rounds of another, such as folds, may all be needed later."""
    import inspect
    import re

    if type(value) is not type(_as_it_is) or not inspect.isgeneratorfunction(value):
        return False
    return bool(re.search("(?i)batch|iter", value.__name__)) and _is_the_programs(value.__globals__)


def _is_a_range(numbers):
    # type: (Any) -> Any
    return type(numbers).__name__ in ("range", "xrange") and len(numbers)


def _is_the_programs(names):
    # type: (dict[str, Any]) -> bool
    """For the variables of a module."""
    import os

    file = os.path.abspath(names.get("__file__") or os.sep)
    is_installed = "-packages" in file or file.startswith(os.path.dirname(os.__file__))
    return names.get("__name__") == "__main__" or (file.startswith(os.getcwd() + os.sep) and not is_installed)


def _loop_at(frame, pattern):
    # type: (Any, str) -> tuple[object, int] | None
    import linecache
    import re

    file, line = frame.f_code.co_filename, frame.f_lineno
    return (file, line) if re.match(pattern, linecache.getline(file, line)) else None


def _as_it_is(function):
    # type: (Any) -> Any
    """AutoGraph does not rewrite a function that has this mark."""
    function.autograph_info__ = None
    return function
