"""What is imported only when a function is called, and is often not declared. Colab and Anaconda have it all.

A run would show each, but not in a server's other routes, nor in the part of a long job that was not reached.
"""

import ast
from collections.abc import Callable

# The code's own import of one of these counts even in a function or under an `if`. They install easily everywhere.
EVERYDAY = ("matplotlib", "seaborn", "sklearn", "skimage", "scipy", "pandas", "PIL", "h5py", "yaml", "tqdm", "cv2")
_GENERATOR = "ImageDataGenerator"
# On every release, these fail without the module.
_NEEDED_BY = dict.fromkeys(("load_img", "save_img", "array_to_img"), ("PIL",))
# Whether the others do depends on the release and on the arguments.
WANTED_BY: dict[str, tuple[str, ...]] = {
    **_NEEDED_BY,
    **dict.fromkeys(("plot_model", "model_to_dot"), ("pydot",)),
    **dict.fromkeys(("apply_affine_transform", "random_rotation", "random_shift", "random_zoom"), ("scipy",)),
    _GENERATOR: ("PIL", "scipy"),
}
OF_THEANO = ("get_value", "dimshuffle")
OF_WEIGHTS = r"(?i)weight|param|\.(W|b|lr)\b"
_WARPS = ("rotation_range", "width_shift_range", "height_shift_range", "shear_range", "zoom_range")
_FLOWS: dict[str, tuple[str, ...]] = {"flow": (), "flow_from_directory": ("PIL",), "flow_from_dataframe": ("PIL",)}
_TAKE_A_BATCH = ("fit", "evaluate", "predict", "fit_generator", "evaluate_generator", "predict_generator", "next")

# The full name of an expression, if it is Keras's.
NameOf = Callable[[ast.expr], str]
# Each variable that holds a generator of pictures, and the modules that a batch from it needs.
Generators = dict[str, tuple[str, ...]]


def needed_by(call: ast.Call, name_of: NameOf, generators: Generators) -> tuple[str, ...]:
    """The modules without which this call fails on every release. A generator needs none until it gives a batch."""
    if call.args and getattr(call.func, "attr", getattr(call.func, "id", "")) in _TAKE_A_BATCH:
        return needed_for_a_batch(call.args[0], name_of, generators)
    return _NEEDED_BY.get(name_of(call.func).rpartition(".")[2], ())


def needed_for_a_batch(node: ast.expr, name_of: NameOf, generators: Generators) -> tuple[str, ...]:
    if isinstance(node, ast.Name):
        return generators.get(node.id, ())
    if not isinstance(node, ast.Call):
        return ()
    if isinstance(node.func, ast.Attribute) and node.func.attr in _FLOWS:
        source = node.func.value
        is_known = source.id in generators if isinstance(source, ast.Name) else makes_generator(source, name_of)
        return (*needed_for_a_batch(source, name_of, generators), *_FLOWS[node.func.attr]) if is_known else ()
    warps = (one.value for one in node.keywords if one.arg in _WARPS)
    is_warped = any(isinstance(value, ast.Constant) and value.value for value in warps)
    return ("scipy",) if is_warped and makes_generator(node, name_of) else ()


def makes_generator(node: ast.expr, name_of: NameOf) -> bool:
    return isinstance(node, ast.Call) and name_of(node.func).endswith(f".{_GENERATOR}")
