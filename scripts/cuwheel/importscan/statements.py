"""Walk Python statements in the order in which they would run, and record the steps that affect loading.

This is the last of the three layers of the interpreter, above `expressions` and `calls`. Where a condition cannot be
decided, both branches are walked, and their steps are marked as uncertain.

Nothing is run. A "step" is an action such as "import this" or "dlopen that", and a `Value` holds the strings that an
expression may contain. A `try` statement becomes an ATTEMPT step, whose `rescue` is its `except` blocks. It is `fatal`
if no handler swallows a failed load.

The layers below keep the state: the `steps` recorded so far, `certain`, which is False under a condition that cannot be
decided, and `may_have_returned`, which is True after a `return` under such a condition.
"""

import ast
from dataclasses import replace

from cuwheel.importscan.calls import CallEvaluator
from cuwheel.importscan.load_calls import make_handover_step, make_path_change_step
from cuwheel.importscan.script import PATH_VARIABLE_MARKER, ScriptStep, StepKind, without_repeats
from cuwheel.importscan.values import Function, Scope, Value, merge_values

_MAX_UNROLLED_ITERATIONS = 20
_EXCEPTIONS_OF_A_FAILED_LOAD = {
    "ImportError",
    "OSError",
    "Exception",
    "BaseException",
    "RuntimeError",
    "DynamicLibNotFoundError",  # of cuda-pathfinder
}
_EXCEPTIONS_OF_A_FAILED_IMPORT = {*_EXCEPTIONS_OF_A_FAILED_LOAD, "ModuleNotFoundError"}


class Interpreter(CallEvaluator):
    """Interprets statements. A subclass supplies the wheel's modules.

    A method that returns a bool says whether the code certainly exits early, as by `return` or `raise`.
    """

    def __init__(self, windows: bool) -> None:
        super().__init__(windows)
        self.top_level_functions: list[Function] = []  # the functions and methods that are defined outside any call

    def run_block(self, block: list[ast.stmt], scope: Scope) -> bool:
        """Interpret statements up to the first that certainly exits. Return whether any statement does."""
        return any(self._run_statement(statement, scope) for statement in block)

    def steps_of_block(self, block: list[ast.stmt], scope: Scope) -> tuple[ScriptStep, ...]:
        """Interpret statements, and return their steps instead of recording them."""
        outer_steps = self.steps
        self.steps = []
        try:
            self.run_block(block, scope)
            return without_repeats(self.steps)
        finally:
            self.steps = outer_steps

    def _run_statement(self, node: ast.stmt, scope: Scope) -> bool:
        match node:
            case ast.Import():
                self._run_import(node, scope)
            case ast.ImportFrom():
                self._run_import_from(node, scope)
            case ast.FunctionDef(name=name):
                scope.variables[name] = self._define_function(node, scope, takes_self=False)
            case ast.ClassDef():
                self._define_class(node, scope)
            case ast.Assign(targets=targets, value=expression):
                value = self.evaluate(expression, scope)
                for target in targets:
                    self._store(target, value, scope, overwrite=self.certain)
            case ast.AnnAssign(target=target, value=ast.expr() as expression):
                value = self.evaluate(expression, scope)
                self._store(target, value, scope, overwrite=self.certain)
            case ast.AugAssign():
                self._run_augmented_assignment(node, scope)
            case ast.Expr(value=ast.Yield(value=ast.expr() as expression)):
                # The extra unknown value keeps a generator's result from being mistaken for the constant that it
                # yields.
                scope.return_values += [self.evaluate(expression, scope), Value()]
            case ast.Expr(value=expression):
                self.evaluate(expression, scope)
            case ast.Return(value=result):
                value = self.evaluate(result, scope) if result else Value.of(None)
                scope.return_values.append(value)
                return True
            case ast.Raise() | ast.Continue() | ast.Break():
                return True
            case _:
                return self._run_compound_statement(node, scope)
        return False

    def _run_compound_statement(self, node: ast.stmt, scope: Scope) -> bool:
        match node:
            case ast.If():
                truth = self.evaluate(node.test, scope).truth
                if truth is not None:
                    branch = node.body if truth else node.orelse
                    return self.run_block(branch, scope)
                body_exits = self._run_uncertain_block(node.body, scope)
                else_exits = self._run_uncertain_block(node.orelse, scope)
                if any(isinstance(inner, ast.Return) for inner in (*node.body, *node.orelse)):
                    self.may_have_returned = True
                return body_exits and else_exits
            case ast.For():
                self._run_for(node, scope)
            case ast.While():
                self._run_uncertain_block(node.body, scope)
            case ast.With():
                return self._run_with(node, scope)
            case ast.Try():
                self._run_try(node, scope)
        return False

    def _run_uncertain_block(self, block: list[ast.stmt], scope: Scope) -> bool:
        was_certain = self.certain
        self.certain = False
        try:
            return self.run_block(block, scope)
        finally:
            self.certain = was_certain

    def _run_import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            self.import_module(alias.name)
            if alias.asname:
                scope.variables[alias.asname] = Value(dotted_name=alias.name)
            else:
                top_package = alias.name.partition(".")[0]
                scope.variables[top_package] = Value(dotted_name=top_package)

    def _run_import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        module = _absolute_module_name(node, scope.package)
        self.import_module(module)
        module_scope = self.interpret_module(module)
        for alias in node.names:
            if alias.name == "*":
                if module_scope:
                    scope.variables.update(_public_variables(module_scope))
                continue
            # Another wheel's files are not known here, so a name from its top-level package may be a module.
            submodule = f"{module}.{alias.name}"
            is_other_top_package = "." not in module and not self.is_in_wheel(module)
            if is_other_top_package or self.is_in_wheel(submodule):
                self.import_module(submodule)
            value = self.evaluate_attribute(Value(dotted_name=module), alias.name, scope)
            scope.variables[alias.asname or alias.name] = value

    def _run_augmented_assignment(self, node: ast.AugAssign, scope: Scope) -> None:
        old_environ_value = self.evaluate_environ_item(node.target, scope)
        value = self.evaluate(node.value, scope)
        if old_environ_value:  # as in `os.environ["PATH"] += ...`
            value = merge_values([old_environ_value, value])
        self._store(node.target, value, scope, overwrite=False)

    def _store(self, target: ast.AST, value: Value, scope: Scope, overwrite: bool) -> None:
        """Assign a value, or record a step if the target is an environment variable that affects loading.

        Without `overwrite`, as in code that may not run, a variable keeps its earlier strings too.
        """
        if not isinstance(target, ast.Subscript) or self.evaluate(target.value, scope).dotted_name != "os.environ":
            self.assign(target, value, scope, overwrite)
            return
        old_environ_value = self.evaluate_environ_item(target, scope)
        if old_environ_value is None:
            # Code that puts libraries' paths into a variable hands them over for compiled code to load.
            if step := make_handover_step(ast.unparse(target.slice), value, scope.member):
                self.record(step)
        elif PATH_VARIABLE_MARKER in old_environ_value.strings:  # the marker that stands for the value of PATH
            self.record(make_path_change_step(value, scope.member))

    def _run_with(self, node: ast.With, scope: Scope) -> bool:
        """Model two context managers: `contextlib.suppress` and `os.add_dll_directory`."""
        steps_before = len(self.steps)
        for item in node.items:
            value = self.evaluate(item.context_expr, scope)
            if item.optional_vars:
                self.assign(item.optional_vars, value, scope)
        added_directories = [step for step in self.steps[steps_before:] if step.kind == StepKind.ADD_DIRECTORY]

        exits = False
        if any("suppress" in ast.dump(item.context_expr) for item in node.items):
            body = self.steps_of_block(node.body, scope)
            self.record(ScriptStep(StepKind.ATTEMPT, body=body))
        else:
            exits = self.run_block(node.body, scope)
        self.steps += [replace(step, kind=StepKind.REMOVE_DIRECTORY) for step in added_directories]
        return exits

    def _run_for(self, node: ast.For, scope: Scope) -> None:
        items = self.evaluate(node.iter, scope)
        for value in _loop_values(node.target, items):
            self.assign(node.target, value, scope)
            self._run_uncertain_block(node.body, scope)

    def _run_try(self, node: ast.Try, scope: Scope) -> None:
        body = self.steps_of_block([*node.body, *node.orelse], scope)

        handlers = [handler for handler in node.handlers if _catches(handler, _EXCEPTIONS_OF_A_FAILED_LOAD)]
        handler_statements = [statement for handler in handlers for statement in handler.body]
        was_certain = self.certain
        self.certain = False
        rescue = self.steps_of_block(handler_statements, scope)
        self.certain = was_certain
        if any(isinstance(inner, ast.Return) for inner in (*node.body, *handler_statements)):
            self.may_have_returned = True

        if body:
            fatal = not _swallows(node, _EXCEPTIONS_OF_A_FAILED_LOAD)
            # `strict` is `fatal`, and also that no handler swallows the import of a module that is not installed.
            strict = not _swallows(node, _EXCEPTIONS_OF_A_FAILED_IMPORT)
            self.record(ScriptStep(StepKind.ATTEMPT, body=body, rescue=rescue, fatal=fatal, strict=strict))
        self.run_block(node.finalbody, scope)

    def _define_function(self, node: ast.FunctionDef, scope: Scope, takes_self: bool) -> Value:
        function = Function(node, scope, takes_self)
        if not self.call_stack:
            self.top_level_functions.append(function)
        return Value(function=function)

    def _define_class(self, node: ast.ClassDef, scope: Scope) -> None:
        """Bind the class's name to its `__init__`. Store its other members as `.name`, shared by all objects."""
        scope.variables[node.name] = Value()
        attributes = scope.module_scope.variables
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef):
                method = self._define_function(statement, scope, takes_self=not _is_static_method(statement))
                if statement.name == "__init__":
                    scope.variables[node.name] = method
                else:
                    attributes[f".{statement.name}"] = method
            elif isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                attributes[f".{statement.targets[0].id}"] = merge_values([self.evaluate(statement.value, scope)])


def _absolute_module_name(node: ast.ImportFrom, current_package: str) -> str:
    parts = []
    if node.level:
        parts.append(current_package.rsplit(".", node.level - 1)[0])
    if node.module:
        parts.append(node.module)
    return ".".join(filter(None, parts))


def _public_variables(module_scope: Scope) -> dict[str, Value]:
    """Return what `import *` takes: no private names, and no attributes of objects, which start with a dot."""
    return {name: value for name, value in module_scope.variables.items() if name[0] not in "_."}


def _loop_values(target: ast.expr, items: Value) -> list[Value]:
    """Return the loop variable's value for each time that a loop's body is walked.

    A loop over a short constant tuple or list is unrolled. Any other loop runs once, over all its items together.
    """
    any_item = merge_values([items])
    is_short_tuple = isinstance(items.constant, tuple) and 0 < len(items.constant) <= _MAX_UNROLLED_ITERATIONS
    if not is_short_tuple or not isinstance(target, ast.Name):
        return [any_item]
    values = [Value.of(item) if isinstance(item, str) else any_item for item in items.constant]
    return list(dict.fromkeys(values))


def _is_static_method(node: ast.FunctionDef) -> bool:
    return any(isinstance(decorator, ast.Name) and decorator.id == "staticmethod" for decorator in node.decorator_list)


def _swallows(node: ast.Try, exceptions: set[str]) -> bool:
    """Return whether a handler catches one of these exceptions, and does not end by raising."""
    handlers = [handler for handler in node.handlers if _catches(handler, exceptions)]
    return not all(isinstance(handler.body[-1], ast.Raise) for handler in handlers)


def _catches(handler: ast.ExceptHandler, exceptions: set[str]) -> bool:
    if handler.type is None:
        return True
    caught = {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)}
    caught |= {node.attr for node in ast.walk(handler.type) if isinstance(node, ast.Attribute)}
    return bool(caught & exceptions)
