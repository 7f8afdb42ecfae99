"""Cuts each training to one short epoch or one step, so that the code after it runs.

The witness loads it. It imports no module that a script could shadow, until Keras has.
Python 2.7 must be able to load it too.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

# The parameters that have kept their place in every release, each with the names that it has had.
_PARAMETERS = {
    "fit": ("x", "y", "batch_size", "epochs nb_epoch", "verbose", "callbacks", "validation_split", "validation_data"),
    "train": ("input_fn", "hooks", "steps", "max_steps"),
    "fit_generator": (
        "generator",
        "steps_per_epoch samples_per_epoch",
        "epochs nb_epoch",
        "verbose",
        "callbacks",
        "validation_data",
        "validation_steps nb_val_samples",
    ),
}
_USUAL_BATCH, _BATCHES, _MOST_EPOCHS = 32, 2, 10**5
# The ends of the names of the modules whose classes train, or hand out the batches.
_OF_KERAS = ("training", "training_v1", "trainer", "optimizer", "optimizer_v2", "base_optimizer")
_OF_OTHERS = (
    ".python.client.session",
    ".python.estimator.estimator",
    ".python.data.ops.dataset_ops",
    "tqdm.std",
    "tqdm._tqdm",
    "tqdm.notebook",
)
_ITERABLES = ("DatasetV2", "tqdm", "tqdm_notebook")


class _Call:
    """The arguments of one call, whether they were given by place or by name."""

    def __init__(self, method, placed, named):
        # type: (str, tuple[Any, ...], dict[str, Any]) -> None
        self.placed, self.named = list(placed), named
        self._parameters = [names.split() for names in _PARAMETERS[method]]

    def _place(self, name):
        # type: (str) -> tuple[Any, Any]
        for index, names in enumerate(self._parameters):
            if name in names:
                if index < len(self.placed):
                    return self.placed, index
                return self.named, next((one for one in names if one in self.named), name)
        return self.named, name

    def __getitem__(self, name):
        # type: (str) -> Any
        holder, key = self._place(name)
        return holder[key] if holder is self.placed else holder.get(key)

    def __setitem__(self, name, value):
        # type: (str, Any) -> None
        holder, key = self._place(name)
        holder[key] = value


def _is_stream(data):
    # type: (Any) -> bool
    """A generator, a Sequence or a Dataset, as opposed to arrays."""
    return not (data is None or isinstance(data, (list, tuple, dict)) or hasattr(data, "shape"))


def _first(rows, data):
    # type: (int, Any) -> Any
    if isinstance(data, dict):
        return {name: _first(rows, part) for name, part in data.items()}
    has_parts = isinstance(data, tuple) or (isinstance(data, list) and all(getattr(one, "shape", ()) for one in data))
    if has_parts:
        return type(data)(_first(rows, part) for part in data)
    return data if data is None else data[:rows]


def _shorten(call):
    # type: (_Call) -> None
    batch = call["batch_size"] or _USUAL_BATCH
    rows = batch * max(_BATCHES, int(0.99 + 1.0 / (call["validation_split"] or 1)))
    for data, steps, samples in (
        (call["x"] if call["generator"] is None else call["generator"], "steps_per_epoch", "samples_per_epoch"),
        (call["validation_data"], "validation_steps", "nb_val_samples"),
    ):
        if _is_stream(data) or call[steps] is not None:
            call[steps] = (getattr(data, "batch_size", None) or 1) if samples in call.named else 1
            continue
        for name in ("x", "y", "sample_weight") if steps == "steps_per_epoch" else ("validation_data",):
            if call[name] is not None:
                call[name] = _first(rows, call[name])
    if call["epochs"]:
        call["epochs"] = min(call["epochs"], (call["initial_epoch"] or 0) + 1)
    if call["validation_freq"]:
        call["validation_freq"] = 1


def _lengthen(history, epochs):
    # type: (Any, int) -> None
    """Programs plot the record against the number of epochs that they asked for."""
    if getattr(history, "epoch", None):
        lacking = min(epochs - history.epoch[-1] - 1, _MOST_EPOCHS)
        history.epoch += range(history.epoch[-1] + 1, history.epoch[-1] + 1 + lacking)
        for values in history.history.values():
            values += values[-1:] * lacking


def _trains(fetches, graph):
    # type: (Any, Any) -> bool
    """Whether a session is asked to run an optimizer's operation, or one that waits for it."""
    if isinstance(fetches, (list, tuple, dict)):
        return any(_trains(one, graph) for one in (fetches.values() if isinstance(fetches, dict) else fetches))
    operation = getattr(fetches, "op", fetches)
    steps = [id(getattr(step, "op", step)) for step in graph.get_collection("train_op")]
    return id(operation) in steps or any(id(one) in steps for one in getattr(operation, "control_inputs", ()))


def _before(owner, method, action):
    # type: (Any, str, Any) -> None
    import functools

    original = vars(owner).get(method)
    if original is None:
        return

    @functools.wraps(original)
    def call(*placed, **named):  # type: ignore[no-untyped-def]
        action(*placed, **named)
        return original(*placed, **named)

    # AutoGraph does not rewrite a function that has this mark.
    call.autograph_info__ = None  # type: ignore[attr-defined]
    setattr(owner, method, call)


def _shortened(method, original, loops):
    # type: (str, Any, Any) -> Any
    import functools
    import inspect

    @functools.wraps(original)
    def train(model, *placed, **named):  # type: ignore[no-untyped-def]
        call = _Call(method, placed, named)
        epochs = call["epochs"] or 0
        if method == "train":
            call["steps"], call["max_steps"] = 1, None
        else:
            _shorten(call)
        loops.note_a_step()
        history = original(model, *call.placed, **call.named)
        _lengthen(history, epochs)
        return history

    # The wrappers for scikit-learn choose their arguments by it.
    if hasattr(inspect, "signature"):
        train.__signature__ = inspect.signature(original)  # type: ignore[attr-defined]
    return train


def _is_of_interest(owner):
    # type: (Any) -> bool
    if owner.__name__ in _ITERABLES:
        return "__iter__" in vars(owner)
    return owner.__name__ in ("BaseSession", "Estimator") or "fit" in vars(owner) or "apply_gradients" in vars(owner)


def _is_a_trainer_of_keras(module):
    # type: (str) -> bool
    parts = module.split(".")
    return parts[-1] in _OF_KERAS and ("keras" in parts or "tf_keras" in parts)


class Shortener:
    """A finder that finds nothing. More is always imported after a module that trains, and it is changed then."""

    def __init__(self, loops):
        # type: (Any) -> None
        self._loops = loops
        self._waiting = set()  # type: set[str]
        self._known = set()  # type: set[str]

    def find_spec(self, name, path=None, target=None):
        # type: (str, object, object) -> None
        for module in list(self._waiting):
            for one in list(getattr(sys.modules.get(module), "__dict__", {}).values()):
                if issubclass(type(one), type) and one.__module__ == module and _is_of_interest(one):
                    # First, since the change imports modules itself.
                    self._waiting.discard(module)
                    self._change(one)
        if name.endswith(_OF_OTHERS):
            self._waiting.add(name)
        elif "keras" in name:
            # Another finder, such as a tracking library's, may have answered for the module that trains.
            new = set(sys.modules).union([name]) - self._known
            self._known |= new
            self._waiting.update(filter(_is_a_trainer_of_keras, new))

    def _change(self, owner):
        # type: (Any) -> None
        loops = self._loops
        if owner.__name__ in _ITERABLES:
            loops.cut_loops_over(owner)
            return

        def note(session, fetches=None, *_, **__):  # type: ignore[no-untyped-def]
            if _trains(fetches, session.graph):
                loops.note_a_step()

        _before(owner, "run", note)
        for method in ("train_on_batch", "apply_gradients"):
            _before(owner, method, lambda *_, **__: loops.note_a_step())
        for method in set(_PARAMETERS).intersection(vars(owner)):
            setattr(owner, method, _shortened(method, vars(owner)[method], loops))
        # A session, a model or an optimizer is made before the loop that trains it begins.
        _before(owner, "__init__", lambda *_, **__: loops.reach_into_the_program())

    def find_module(self, name, path=None):
        # type: (str, object) -> None
        self.find_spec(name)
