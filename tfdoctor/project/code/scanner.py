"""Go through one file's statements in order, keeping track of aliases and guards."""

import ast
import re
from collections.abc import Callable
from typing import Any

from tfdoctor.knowledge.imports import is_standard
from tfdoctor.project.code import guards, paths
from tfdoctor.project.code.expressions import Aliases, Context, Mention, Mentions, full_name, without_parameters
from tfdoctor.project.code.python_2 import BUILTIN_MODULE
from tfdoctor.project.code.source import Block
from tfdoctor.project.code.trees import words

# Only these are recorded, so that a secret in the code never reaches a snapshot.
_STEERING_VARIABLES = {
    *("TF_USE_LEGACY_KERAS", "KERAS_BACKEND", "TF_KERAS", "SM_FRAMEWORK", "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"),
    *("WRAPT_DISABLE_EXTENSIONS", "KMP_DUPLICATE_LIB_OK", "USE_TF", "USE_TORCH", "MPLBACKEND"),
}
# Every TensorFlow from 1.15 has these, the widest first.
_ALWAYS_THERE = ("tensorflow.compat.v1", "tensorflow.compat.v2", "tensorflow")
_ASKS_VERSION = re.compile(r"_version|VERSION|version_info|hasattr|find_spec")

# Given a module as the code writes it, dots first: its aliases if it is the project's own, or else None.
LocalAliases = Callable[[str], Aliases | None]


class Scanner:
    def __init__(self, local_aliases: LocalAliases) -> None:
        self.mentions = Mentions()
        self.aliases: Aliases = {}
        self.functions: set[str] = set()
        self._local_aliases = local_aliases
        self._postponed: list[tuple[ast.FunctionDef | ast.AsyncFunctionDef, Context]] = []
        self._may_set_flags = False

    def scan(self, blocks: list[Block]) -> None:
        self._may_set_flags = any(_ASKS_VERSION.search(block.text) for block in blocks)
        for block in blocks:
            self._statements(block.body, Context(block, self.aliases))
        # A function's body runs later, when the imports below it have been made too.
        for function, context in self._postponed:
            aliases = {**self.aliases, **context.aliases}
            self.mentions.generators.clear()
            self._function_body(function, context._replace(aliases=aliases))
        self.mentions.date_accuracy(self.aliases)

    def _statements(self, body: list[ast.stmt], context: Context) -> None:
        for statement in body:
            kind = type(statement)
            if handler := _HANDLERS.get(kind.__name__):
                context = handler(self, statement, context) or context
            else:
                self.mentions.visit(ast.iter_child_nodes(statement), context)

    def _expression(self, statement: ast.Expr | ast.Return, context: Context) -> None:
        value = statement.value
        if isinstance(value, ast.Call) and len(value.args) == 2 and getattr(value.func, "attr", "") == "setdefault":
            self._variable(value.args[0], value.args[1], context)
        first = value.elts[0] if isinstance(value, ast.Tuple) and value.elts else value
        if isinstance(first, ast.BinOp) and getattr(first.left, "id", "") == "print":
            self.mentions.found.append(Mention("name", f"{BUILTIN_MODULE}.print statement", first.lineno, context))
        self.mentions.visit([value], context)

    def _assign(self, statement: ast.Assign, context: Context) -> None:
        target, value = statement.targets[0], statement.value
        alias = full_name(value, context.aliases)
        alias = "" if alias.endswith(("__version__", ".VERSION")) else alias
        if isinstance(target, ast.Subscript) and "environ" in words(target.value):
            self._variable(target.slice, value, context)
        elif isinstance(target, ast.Subscript) and getattr(target.value, "attr", "") == "modules":
            if isinstance(target.slice, ast.Constant) and not context.conditional:
                self.mentions.patched.add(str(target.slice.value))
        elif isinstance(target, ast.Name | ast.Tuple) and not alias and self._is_answer(value, context):
            self.mentions.flags.update(words(target))
        if alias and isinstance(target, ast.Name):
            self.mentions.visit([value], context)
            _bind(target.id, alias, context)
        elif isinstance(target, ast.Name) and isinstance(value, ast.Call) and len(statement.targets) == 1:
            self.mentions.assign(target, value, context)
        else:
            self.mentions.visit([*statement.targets, value], context)
        # An attribute outlives the function that sets it.
        scopes = self.mentions.assigned.maps
        scope = scopes[-1] if isinstance(target, ast.Attribute) else scopes[0]
        scope[paths.key_of(target)] = value

    def _is_answer(self, value: ast.expr, context: Context) -> bool:
        """Whether a value tells what is installed, as `HAS_SLIM = False` in a handler does."""
        if context.guarded and isinstance(value, ast.Constant):
            return True
        return self._may_set_flags and bool(_ASKS_VERSION.search(" ".join(words(value))))

    def _annotated(self, statement: ast.AnnAssign | ast.AugAssign, context: Context) -> None:
        self.mentions.visit([statement.target, statement.value], context)

    def _variable(self, key: ast.expr, value: ast.expr, context: Context) -> None:
        if isinstance(key, ast.Constant) and key.value in _STEERING_VARIABLES and isinstance(value, ast.Constant):
            mention = Mention("variable", str(key.value), key.lineno, context, value=str(value.value))
            self.mentions.found.append(mention)

    def _import(self, statement: ast.Import, context: Context) -> None:
        for alias in statement.names:
            package = alias.name.partition(".")[0]
            is_library = not is_standard(package) and self._local_aliases(alias.name) is None
            target = alias.name if alias.asname else package
            self._imported(alias.asname or package, target if is_library else "", context)
            self.mentions.found.append(Mention("import", alias.name, statement.lineno, context, alias.name))

    def _import_from(self, statement: ast.ImportFrom, context: Context) -> None:
        module = "." * statement.level + (statement.module or "")
        local = self._local_aliases(module)
        is_library = local is None and not statement.level and not is_standard(module)
        for alias in statement.names:
            if alias.name == "*":
                name = module
                for variable, target in (local or {}).items():
                    _bind(variable, target, context)
            else:
                name = module + alias.name if module.endswith(".") else f"{module}.{alias.name}"
                target = name if is_library else (local or {}).get(alias.name, "")
                self._imported(alias.asname or alias.name, target, context)
                # Under another name, or as a package's own, it may be used where this file cannot tell.
                if not context.guarded and (alias.asname or context.block.file.endswith("__init__.py")):
                    self.mentions.words[""].add(alias.name)
            self.mentions.found.append(Mention("import", name, alias.lineno, context, module))

    def _imported(self, variable: str, target: str, context: Context) -> None:
        if context.guarded and target not in _ALWAYS_THERE:
            self.mentions.flags.add(variable)
        _bind(variable, target, context)

    def _if(self, statement: ast.If | ast.While, context: Context) -> Context | None:
        if guards.is_main_test(statement.test):
            self._statements(statement.body, context._replace(under_main_test=True))
            self._statements(statement.orelse, context._replace(conditional=True))
            return None
        is_guard = guards.is_guard(statement.test, self.mentions.flags)
        is_never = isinstance(statement.test, ast.Constant) and not statement.test.value
        inner = context._replace(guarded=context.guarded or is_guard or is_never, conditional=True)
        self.mentions.visit([statement.test], inner)
        self._statements(statement.body + statement.orelse, inner)
        return inner if is_guard and isinstance(statement, ast.If) and guards.leaves(statement) else None

    def _try(self, statement: ast.Try, context: Context) -> None:
        guarded = context._replace(guarded=True)
        self._statements(
            statement.body + statement.orelse, guarded if guards.survives_absence(statement.handlers) else context
        )
        for handler in statement.handlers:
            # `tf = None` in a handler says nothing about what `tf` is where it is used.
            is_placeholder = [isinstance(getattr(line, "value", None), ast.Constant) for line in handler.body]
            aliases = dict(context.aliases) if all(is_placeholder) else context.aliases
            self._statements(handler.body, guarded._replace(aliases=aliases))
        self._statements(statement.finalbody, context)

    def _with(self, statement: ast.With, context: Context) -> None:
        for item in statement.items:
            self.mentions.visit([item.optional_vars, item.context_expr], context)
        is_guard = any(map(guards.expects_errors, statement.items))
        self._statements(statement.body, context._replace(guarded=True) if is_guard else context)

    def _for(self, statement: ast.For, context: Context) -> None:
        self.mentions.visit([statement.target, statement.iter], context)
        self._statements(statement.body + statement.orelse, context)

    def _match(self, statement: ast.Match, context: Context) -> None:
        self.mentions.visit([statement.subject], context)
        is_guard = context.guarded or guards.is_guard(statement.subject, self.mentions.flags)
        for case in statement.cases:
            self._statements(case.body, context._replace(guarded=is_guard, conditional=True))

    def _class(self, statement: ast.ClassDef, context: Context) -> None:
        self.mentions.visit([*statement.decorator_list, *statement.bases], context)
        first_method = len(self._postponed)
        inner = context._replace(aliases=dict(context.aliases), owner=context.owner or statement.name)
        self._statements(statement.body, inner)
        context.aliases.pop(statement.name, None)
        # Methods do not see the names of their class.
        self._postponed[first_method:] = [
            (method, around._replace(aliases=context.aliases)) for method, around in self._postponed[first_method:]
        ]

    def _function(self, statement: ast.FunctionDef | ast.AsyncFunctionDef, context: Context) -> None:
        arguments = statement.args
        self.mentions.visit([*statement.decorator_list, *arguments.defaults, *arguments.kw_defaults], context)
        self.functions.add(statement.name)
        if statement.decorator_list and not context.owner and "function" not in words(statement.decorator_list[0]):
            # A decorator such as a web route or a command is what calls it.
            self.mentions.words[""].add(statement.name)
        context.aliases.pop(statement.name, None)
        if context.in_function:
            self._function_body(statement, context._replace(conditional=True))
        else:
            self._postponed.append((statement, context))

    def _function_body(self, function: ast.FunctionDef | ast.AsyncFunctionDef, context: Context) -> None:
        # A test that is skipped on some versions is guarded by its decorator.
        is_guarded = any(guards.is_guard(line, self.mentions.flags) for line in function.decorator_list)
        inner = context._replace(
            aliases=without_parameters(context.aliases, function.args),
            guarded=context.guarded or is_guarded,
            owner=context.owner or function.name,
            in_function=True,
        )
        self.mentions.assigned.maps.insert(0, paths.parameters_of(function.args))
        self._statements(function.body, inner)
        del self.mentions.assigned.maps[0]

    def _nothing(self, statement: ast.stmt, context: Context) -> None:
        pass


def _bind(variable: str, target: str, context: Context) -> None:
    """An alias that depends on what is installed is forgotten, unless every TensorFlow has all that it may be."""
    aliases = context.aliases
    before = aliases.get(variable, target)
    if target and (context.guarded or (context.conditional and before != target)):
        is_certain = {before, target} <= set(_ALWAYS_THERE)
        target = min(before, target, key=_ALWAYS_THERE.index) if is_certain else ""
    if target:
        aliases[variable] = target
    else:
        aliases.pop(variable, None)


# By name, since TryStar and TypeAlias are not in every Python.
_HANDLERS: dict[str, Callable[[Scanner, Any, Context], Context | None]] = {
    **dict.fromkeys(("Expr", "Return"), Scanner._expression),
    **dict.fromkeys(("AnnAssign", "AugAssign"), Scanner._annotated),
    **dict.fromkeys(("If", "While"), Scanner._if),
    **dict.fromkeys(("Try", "TryStar"), Scanner._try),
    **dict.fromkeys(("With", "AsyncWith"), Scanner._with),
    **dict.fromkeys(("For", "AsyncFor"), Scanner._for),
    **dict.fromkeys(("FunctionDef", "AsyncFunctionDef"), Scanner._function),
    "Assign": Scanner._assign,
    "Import": Scanner._import,
    "ImportFrom": Scanner._import_from,
    "Match": Scanner._match,
    "ClassDef": Scanner._class,
    "TypeAlias": Scanner._nothing,
}
