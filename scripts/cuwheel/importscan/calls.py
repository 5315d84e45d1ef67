"""Evaluate function calls without running them, and record the calls that load a library or import a module.

This is the second of the three layers of the interpreter, between `expressions` and `statements`. A `Value` holds the
strings that an expression may contain, and is `computed` if they are only parts of it. A call of one of the wheel's own
functions is followed into its body. Any other call is assumed to return the strings of its arguments.

Each load or import is recorded as a "step". A step's "hints" are the strings that went into the folders of its path. A
`member` is the path, within the wheel, of the Python file that is being read. A value's `dotted_name` is what it was
imported as, such as `os.getenv`, and its `constant` is UNKNOWN unless the whole value is known.
"""

import abc
import ast
import sys
from dataclasses import replace

from cuwheel.importscan import load_calls
from cuwheel.importscan.expressions import ExpressionEvaluator
from cuwheel.importscan.script import PATH_VARIABLE_MARKER, ScriptStep, StepKind
from cuwheel.importscan.strings import format_template
from cuwheel.importscan.values import UNKNOWN, Function, Scope, Value, merge_values

_MAX_CALL_DEPTH = 10
_MAX_CALLS_PER_FUNCTION = 40
_MAX_ALTERNATIVES = 6  # modules that a computed name may mean
_CONVERSIONS = ("str", "list", "tuple", "sorted", "reversed", "bool")
_METHODS_THAT_ADD_ITEMS = ("append", "extend", "add", "update", "insert")
_FUNCTIONS_THAT_READ_FILES = ("open", "read_text", "read_bytes", "get_data")
# On Windows, what each of these functions adds to the hints of a path.
_HINT_ADDED_ON_WINDOWS = {"listdir": "*", "iterdir": "*", "scandir": "*", "find_library": PATH_VARIABLE_MARKER}


class CallEvaluator(ExpressionEvaluator):
    """Evaluates calls, and collects the steps that they make in `steps`."""

    def __init__(self, windows: bool) -> None:
        super().__init__(windows)
        self.steps: list[ScriptStep] = []
        self.certain = True  # False while the code is under a condition that cannot be decided
        self.may_have_returned = False  # True after a `return` under such a condition, for the rest of the function
        self.call_counts: dict[ast.FunctionDef, int] = {}
        self.call_stack: list[ast.FunctionDef] = []

    @abc.abstractmethod
    def run_block(self, block: list[ast.stmt], scope: Scope) -> bool:
        """Interpret statements. Return whether the block certainly exits before its end, as by `return`."""

    @abc.abstractmethod
    def interpret_module(self, module: str) -> Scope | None:
        """Interpret a module and its parent packages, once. Return its scope, or None if the wheel lacks its source."""

    @abc.abstractmethod
    def is_in_wheel(self, module: str) -> bool:
        """Return whether the wheel has a module or package of this dotted name."""

    @abc.abstractmethod
    def find_modules(self, pattern: str) -> list[str]:
        """Return the wheel's modules and packages that match a dotted name with `*` for its unknown parts."""

    @abc.abstractmethod
    def strings_in_data_files(self, path: Value, scope: Scope) -> Value:
        """Return the strings in the wheel's data files that `path` may name."""

    def record(self, step: ScriptStep) -> None:
        """Append a step, marked as uncertain if the code may not be reached.

        An early `return` counts only for an import. Before a load, it mostly means that the library is loaded already.
        """
        if not self.certain or (self.may_have_returned and step.kind == StepKind.IMPORT):
            step = replace(step, certain=False)
        self.steps.append(step)

    def import_module(self, module: str) -> None:
        """Record an import and follow it, unless it is of the standard library."""
        if module.partition(".")[0] not in sys.stdlib_module_names:
            self.record(ScriptStep(StepKind.IMPORT, (module,)))
            self.interpret_module(module)

    def find_own_attribute(self, owner: Value, name: str, scope: Scope) -> Value | None:
        """Return a variable of one of the wheel's modules, or an attribute that this module sets on any object."""
        if not owner.dotted_name:
            return scope.module_scope.variables.get(f".{name}")  # attributes of objects are stored under ".name"
        if not self.is_in_wheel(owner.dotted_name):
            return None
        module_scope = self.interpret_module(owner.dotted_name)
        if module_scope is None:
            return None
        return module_scope.variables.get(name)

    def call_function(self, function: Function, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        """Interpret a function of the wheel's own, and return what it may return."""
        node = function.node
        call_count = self.call_counts.get(node, 0) + 1
        self.call_counts[node] = call_count
        is_recursive = node in self.call_stack
        if is_recursive or len(self.call_stack) >= _MAX_CALL_DEPTH or call_count > _MAX_CALLS_PER_FUNCTION:
            return merge_values([*arguments, *keywords.values()], computed=True)

        parameters = self._bind_parameters(function, arguments, keywords)
        scope = replace(function.scope, variables=parameters, parent=function.scope, return_values=[])
        self.call_stack.append(node)
        caller_may_have_returned = self.may_have_returned
        try:
            self.run_block(node.body, scope)
        finally:
            self.may_have_returned = caller_may_have_returned
            self.call_stack.pop()
        if len(scope.return_values) == 1:
            return scope.return_values[0]
        return merge_values(scope.return_values)

    def evaluate_call(self, node: ast.Call, scope: Scope) -> Value:
        """Return the value of a call, and record the step that it makes, if any."""
        if isinstance(node.func, ast.Attribute):
            receiver = self.evaluate(node.func.value, scope)
            name = node.func.attr
            callee = self.evaluate_attribute(receiver, name, scope)
        else:
            receiver = Value()
            callee = self.evaluate(node.func, scope)
            name = callee.dotted_name.rpartition(".")[2]
        arguments = [self.evaluate(argument, scope) for argument in node.args]
        keywords = {keyword.arg or "": self.evaluate(keyword.value, scope) for keyword in node.keywords}

        if callee.function:
            return self.call_function(callee.function, arguments, keywords)
        if modelled_result := self._result_of_known_function(callee.dotted_name, name, receiver, arguments):
            return modelled_result

        inputs = merge_values([receiver, *arguments, *keywords.values()], computed=True)
        if name in _METHODS_THAT_ADD_ITEMS and isinstance(node.func, ast.Attribute):
            self.assign(node.func.value, merge_values(arguments), scope, overwrite=False)
        elif name in _FUNCTIONS_THAT_READ_FILES:
            content = self.strings_in_data_files(inputs, scope)
            if content.strings:
                return content
        elif name == "import_module" and arguments:
            self._import_by_name(arguments[0], scope)
        elif hint := self._hint_added_by(name, arguments):
            return merge_values([inputs, Value((hint,))])
        elif name in load_calls.LOAD_FUNCTIONS and (arguments or name != "load_library"):
            self._record_load(name, arguments, keywords, scope.member)
        elif "." in callee.dotted_name:  # `package.load_library()` with no arguments comes here too
            self._record_call_into_other_wheel(callee.dotted_name.partition(".")[0], name)
        return inputs

    def _bind_parameters(
        self, function: Function, arguments: list[Value], keywords: dict[str, Value]
    ) -> dict[str, Value]:
        """Return the value of each parameter in a call."""
        signature = function.node.args
        positional = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
        keyword_only = [parameter.arg for parameter in signature.kwonlyargs]
        parameters = dict.fromkeys((*positional, *keyword_only), Value())
        for name, default in zip(reversed(positional), reversed(signature.defaults), strict=False):
            parameters[name] = self.evaluate(default, function.scope)
        passed_by_caller = positional[1:] if function.takes_self else positional
        parameters.update(zip(passed_by_caller, arguments, strict=False))
        parameters.update(keywords)
        if signature.vararg:
            parameters[signature.vararg.arg] = merge_values(arguments[len(passed_by_caller) :])
        return parameters

    def _result_of_known_function(
        self, dotted_name: str, name: str, receiver: Value, arguments: list[Value]
    ) -> Value | None:
        """Return the result of the few standard functions that are modelled, or None for any other."""
        if dotted_name == "platform.system":
            return Value.of("Windows" if self.windows else "Linux")
        if dotted_name in ("os.getenv", "os.environ.get"):
            return self._evaluate_getenv(arguments)
        if dotted_name in _CONVERSIONS and len(arguments) == 1:
            return arguments[0]
        if name in ("items", "values", "keys"):
            return merge_values([receiver])
        if isinstance(receiver.constant, str):
            return _result_of_string_method(receiver.constant, name, arguments)
        return None

    def _evaluate_getenv(self, arguments: list[Value]) -> Value:
        """Evaluate `os.getenv`. Variables are taken to be unset, apart from PATH and CUDA's variables on Windows."""
        if arguments:
            variable = self.read_environment_variable(arguments[0])
            if variable:
                return variable
        if len(arguments) > 1:
            return arguments[1]
        return Value.of(None)

    def _hint_added_by(self, name: str, arguments: list[Value]) -> str | None:
        """Return the hint that a function which looks for files adds to a path: a wildcard, or the marker for PATH."""
        if name in ("walk", "rglob"):
            return "**" if self.windows else "*"
        if not self.windows:
            return None
        if name in ("join", "glob") and _count_wildcard_folders(arguments) > 1:
            return "**"  # a value keeps each string once, so two stars must become one pattern for any depth
        return _HINT_ADDED_ON_WINDOWS.get(name)

    def _import_by_name(self, name: Value, scope: Scope) -> None:
        """Follow `importlib.import_module(name)`. A name that is not a constant must be a module of the wheel.

        If only a part of the name is known, as in f".cu{major}", each of the few modules that fit may be imported.
        """
        for string in name.strings:
            module = scope.package + string if string.startswith(".") else string
            if "*" in module:
                self._import_alternatives(module)
            elif not name.computed and (name.constant is not UNKNOWN or self.is_in_wheel(module)):
                self.import_module(module)

    def _import_alternatives(self, pattern: str) -> None:
        last_part = pattern.rpartition(".")[2]
        if pattern.startswith("*") or last_part == "*":  # it can be any module
            return
        modules = self.find_modules(pattern)
        if len(modules) > _MAX_ALTERNATIVES:
            return
        was_certain = self.certain
        self.certain = False
        for module in modules:
            self.import_module(module)
        self.certain = was_certain

    def _record_load(self, name: str, arguments: list[Value], keywords: dict[str, Value], member: str) -> None:
        make_step = load_calls.make_windows_step if self.windows else load_calls.make_linux_step
        if step := make_step(name, arguments, keywords, member):
            self.record(step)

    def _record_call_into_other_wheel(self, package: str, function_name: str) -> None:
        if package not in sys.stdlib_module_names and not self.is_in_wheel(package):
            # The function may load libraries, which only that other wheel's code can show.
            self.record(ScriptStep(StepKind.CALL, (package, function_name)))


def _result_of_string_method(string: str, method: str, arguments: list[Value]) -> Value | None:
    """Return the result of a method of a constant string, or None if it is not modelled."""
    if method == "format":
        return format_template(string, arguments)
    if method == "lower":
        return Value.of(string.lower())
    if method == "startswith" and arguments and arguments[0].constant is not UNKNOWN:
        return Value.of(string.startswith(arguments[0].strings))
    return None


def _count_wildcard_folders(arguments: list[Value]) -> int:
    """Count the components of a glob pattern that are just `*`."""
    patterns = (argument.constant for argument in arguments if isinstance(argument.constant, str))
    return sum(pattern.replace("\\", "/").split("/").count("*") for pattern in patterns)
