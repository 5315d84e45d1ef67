"""Walk statements in the order that Python would run them, and note the steps that bear on loading."""

import abc
import ast
import sys
from dataclasses import replace

from cuwheel.importscan import script
from cuwheel.importscan.calls import LOAD_WORDS, loading_step, path_step, windows_step
from cuwheel.importscan.expressions import Expressions, formatted
from cuwheel.importscan.script import Step
from cuwheel.importscan.values import UNKNOWN, Code, Scope, Value, merge

_DEEPEST_CALL, _MOST_CALLS = 10, 40
_CATCHES_LOAD_ERRORS = {"ImportError", "OSError", "Exception", "BaseException", "RuntimeError"}
_ON_WINDOWS = {"listdir": "*", "iterdir": "*", "scandir": "*", "find_library": script.PATH}  # what each adds to a path


class Interpreter(Expressions):
    def __init__(self, windows: bool) -> None:
        super().__init__(windows)
        self.steps: list[Step] = []
        self.certain = True
        self.calls: dict[ast.FunctionDef, int] = {}
        self.defined: list[Code] = []
        self._stack: list[ast.FunctionDef] = []

    @abc.abstractmethod
    def visit(self, module: str) -> Scope | None:
        """Run a module of the wheel, and its parents, if that has not happened yet."""

    @abc.abstractmethod
    def owns(self, module: str) -> bool: ...

    @abc.abstractmethod
    def data_strings(self, value: Value, scope: Scope) -> Value:
        """The strings in the data files that `value` names."""

    def emit(self, step: Step) -> None:
        self.steps.append(step if self.certain else replace(step, certain=False))

    def run(self, body: list[ast.stmt], scope: Scope) -> bool:
        """Returns whether the block certainly does not reach its end."""
        return any(self._statement(node, scope) for node in body)

    def invoke(self, code: Code, arguments: list[Value], keywords: dict[str, Value]) -> Value:
        node = code.node
        self.calls[node] = self.calls.get(node, 0) + 1
        if node in self._stack or len(self._stack) >= _DEEPEST_CALL or self.calls[node] > _MOST_CALLS:
            return merge([*arguments, *keywords.values()], computed=True)
        scope = replace(code.scope, names={}, parent=code.scope, returned=[])
        names = [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]
        defaults = zip(reversed(names), reversed(node.args.defaults), strict=False)
        scope.names.update(dict.fromkeys((*names, *(parameter.arg for parameter in node.args.kwonlyargs)), Value()))
        scope.names.update({name: self.evaluate(default, code.scope) for name, default in defaults})
        scope.names.update(zip(names[code.method :], arguments, strict=False), **keywords)
        if node.args.vararg:
            scope.names[node.args.vararg.arg] = merge(arguments[len(names) :])
        self._stack.append(node)
        try:
            self.run(node.body, scope)
        finally:
            self._stack.pop()
        return scope.returned[0] if len(scope.returned) == 1 else merge(scope.returned)

    def member(self, owner: Value, name: str, scope: Scope) -> Value | None:
        if owner.dotted and self.owns(owner.dotted):
            module = self.visit(owner.dotted)
            return module.names.get(name) if module else None
        return None if owner.dotted else scope.outermost.names.get(f".{name}")

    def call(self, node: ast.Call, scope: Scope) -> Value:
        receiver, method = Value(), ""
        if isinstance(node.func, ast.Attribute):
            receiver, method = self.evaluate(node.func.value, scope), node.func.attr
            function = self.attribute(receiver, method, scope)
        else:
            function = self.evaluate(node.func, scope)
        arguments = [self.evaluate(argument, scope) for argument in node.args]
        keywords = {keyword.arg or "": self.evaluate(keyword.value, scope) for keyword in node.keywords}
        if function.code:
            return self.invoke(function.code, arguments, keywords)
        name = method or function.dotted.rpartition(".")[2]
        if (known := self._known_call(function.dotted, name, receiver, arguments)) is not None:
            return known
        flowing = merge([receiver, *arguments, *keywords.values()], computed=True)
        if method in ("append", "extend", "add", "update", "insert") and isinstance(node.func, ast.Attribute):
            self.assign(node.func.value, merge(arguments), scope, certain=False)
        elif name in ("open", "read_text", "read_bytes", "get_data"):
            content = self.data_strings(flowing, scope)
            return content if content.texts else flowing
        elif name == "import_module" and arguments:
            self._import_by_name(arguments[0], scope)
        elif name in ("walk", "rglob"):
            return merge([flowing, Value(("**" if self.windows else "*",))])
        elif self.windows and name in ("join", "glob") and _stars(arguments) > 1:
            return merge([flowing, Value(("**",))])  # each text is kept once, so the place of a second star is lost
        elif self.windows and name in _ON_WINDOWS:
            return merge([flowing, Value((_ON_WINDOWS[name],))])
        else:
            self._note_call(function.dotted, name, arguments, keywords, scope)
        return flowing

    def _known_call(self, dotted: str, name: str, receiver: Value, arguments: list[Value]) -> Value | None:
        if dotted == "platform.system":
            return Value.of("Windows" if self.windows else "Linux")
        if dotted in ("os.getenv", "os.environ.get"):  # a user who has set nothing
            default = arguments[1] if len(arguments) > 1 else Value.of(None)
            return (self.variable(arguments[0]) if arguments else None) or default
        if dotted in ("str", "list", "tuple", "sorted", "reversed", "bool") and len(arguments) == 1:
            return arguments[0]
        if name in ("items", "values", "keys"):
            return merge([receiver])
        if isinstance(receiver.constant, str):
            if name == "format":
                return formatted(receiver.constant, arguments)
            if name == "lower":
                return Value.of(receiver.constant.lower())
            if name == "startswith" and arguments and arguments[0].constant is not UNKNOWN:
                return Value.of(receiver.constant.startswith(arguments[0].texts))
        return None

    def _note_call(
        self, dotted: str, name: str, arguments: list[Value], keywords: dict[str, Value], scope: Scope
    ) -> None:
        package = dotted.partition(".")[0]
        if name in LOAD_WORDS and (arguments or name != "load_library"):
            mode = merge([*arguments[1:], *keywords.values()])
            if step := (
                windows_step(name, arguments, keywords, scope.member)
                if self.windows
                else loading_step(name, arguments, mode, scope.member)
            ):
                self.emit(step)
        elif "." in dotted and package not in sys.stdlib_module_names and not self.owns(package):
            self.emit(Step(script.CALL, (package, name)))

    def _import_by_name(self, name: Value, scope: Scope) -> None:
        for text in name.texts if not name.computed else ():
            module = scope.package + text if text.startswith(".") else text
            if "*" not in module and (name.constant is not UNKNOWN or self.owns(module)):
                self._import(module)

    def _import(self, module: str) -> None:
        if module.partition(".")[0] not in sys.stdlib_module_names:
            self.emit(Step(script.IMPORT, (module,)))
            self.visit(module)

    def _import_from(self, node: ast.ImportFrom, scope: Scope) -> None:
        base = scope.package.rsplit(".", node.level - 1)[0] if node.level else ""
        module = ".".join(part for part in (base, node.module) if part)
        self._import(module)
        source = self.visit(module)
        for alias in node.names:
            if alias.name == "*":
                scope.names.update({k: v for k, v in (source.names if source else {}).items() if k[0] not in "_."})
                continue
            if self.owns(f"{module}.{alias.name}") or not (self.owns(module) or "." in module):
                self._import(f"{module}.{alias.name}")
            scope.names[alias.asname or alias.name] = self.attribute(Value(dotted=module), alias.name, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> bool:
        match node:
            case ast.Import(names=aliases):
                for alias in aliases:
                    self._import(alias.name)
                    bound = alias.name if alias.asname else alias.name.partition(".")[0]
                    scope.names[alias.asname or bound] = Value(dotted=bound)
            case ast.ImportFrom():
                self._import_from(node, scope)
            case ast.FunctionDef(name=name):
                scope.names[name] = Value(code=self._define(node, scope))
            case ast.ClassDef():
                self._class(node, scope)
            case ast.Assign(targets=targets, value=expression):
                value = self.evaluate(expression, scope)
                for target in targets:
                    self._store(target, value, scope, self.certain)
            case (
                ast.AnnAssign(target=target, value=ast.expr() as expression)
                | ast.AugAssign(target=target, value=expression)
            ):
                before = self.variable_in(target, scope) if isinstance(node, ast.AugAssign) else None
                value = self.evaluate(expression, scope)
                certain = self.certain and isinstance(node, ast.AnnAssign)
                self._store(target, merge([before, value]) if before else value, scope, certain)
            case ast.Expr(value=ast.Yield(value=ast.expr() as expression)):
                scope.returned += [self.evaluate(expression, scope), Value()]
            case ast.Expr(value=expression):
                self.evaluate(expression, scope)
            case ast.Return(value=returned):
                scope.returned.append(self.evaluate(returned, scope) if returned else Value.of(None))
                return True
            case ast.Raise() | ast.Continue() | ast.Break():
                return True
            case _:
                return self._compound(node, scope)
        return False

    def _compound(self, node: ast.stmt, scope: Scope) -> bool:
        match node:
            case ast.If(test=test, body=body, orelse=orelse):
                truth = self.evaluate(test, scope).truth
                if truth is not None:
                    return self.run(body if truth else orelse, scope)
                return all([self._perhaps(body, scope), self._perhaps(orelse, scope)])
            case ast.For():
                self._loop(node, scope)
            case ast.While(body=body):
                self._perhaps(body, scope)
            case ast.With():
                return self._with(node, scope)
            case ast.Try():
                self._attempt(node, scope)
        return False

    def _store(self, target: ast.AST, value: Value, scope: Scope, certain: bool) -> None:
        if (variable := self.variable_in(target, scope)) is None:
            self.assign(target, value, scope, certain)
        elif script.PATH in variable.texts:
            self.emit(path_step(value, scope.member))

    def _with(self, node: ast.With, scope: Scope) -> bool:
        start, ends = len(self.steps), False
        for item in node.items:
            value = self.evaluate(item.context_expr, scope)
            if item.optional_vars:
                self.assign(item.optional_vars, value, scope)
        added = [step for step in self.steps[start:] if step.kind == script.ADD_DIRECTORY]
        if any("suppress" in ast.dump(item.context_expr) for item in node.items):
            self.emit(Step(script.ATTEMPT, body=self.capture(node.body, scope)))
        else:
            ends = self.run(node.body, scope)
        self.steps += (replace(step, kind=script.REMOVE_DIRECTORY) for step in added)
        return ends

    def _loop(self, node: ast.For, scope: Scope) -> None:
        """A loop over a short constant tuple is unrolled. Any other runs once, over all its items together."""
        items = self.evaluate(node.iter, scope)
        if isinstance(items.constant, tuple) and 0 < len(items.constant) <= 20 and isinstance(node.target, ast.Name):
            rounds = [Value.of(item) if isinstance(item, str) else merge([items]) for item in items.constant]
        else:
            rounds = [merge([items])]
        for value in dict.fromkeys(rounds):
            self.assign(node.target, value, scope)
            self._perhaps(node.body, scope)

    def _perhaps(self, body: list[ast.stmt], scope: Scope) -> bool:
        certain, self.certain = self.certain, False
        try:
            return self.run(body, scope)
        finally:
            self.certain = certain

    def capture(self, body: list[ast.stmt], scope: Scope) -> tuple[Step, ...]:
        outer, self.steps = self.steps, []
        try:
            self.run(body, scope)
            return script.distinct(self.steps)
        finally:
            self.steps = outer

    def _attempt(self, node: ast.Try, scope: Scope) -> None:
        body = self.capture([*node.body, *node.orelse], scope)
        handlers = [handler for handler in node.handlers if _catches_load_errors(handler)]
        certain, self.certain = self.certain, False
        rescue = self.capture([statement for handler in handlers for statement in handler.body], scope)
        self.certain = certain
        if body:
            fatal = all(isinstance(handler.body[-1], ast.Raise) for handler in handlers)
            self.emit(Step(script.ATTEMPT, body=body, rescue=rescue, fatal=fatal))
        self.run(node.finalbody, scope)

    def _define(self, node: ast.FunctionDef, scope: Scope, method: bool = False) -> Code:
        code = Code(node, scope, method)
        if not self._stack:
            self.defined.append(code)
        return code

    def _class(self, node: ast.ClassDef, scope: Scope) -> None:
        scope.names[node.name] = Value()
        for item in node.body:
            if isinstance(item, ast.FunctionDef):
                static = any(getattr(decorator, "id", "") == "staticmethod" for decorator in item.decorator_list)
                value = Value(code=self._define(item, scope, method=not static))
                if item.name == "__init__":
                    scope.names[node.name] = value
                else:
                    scope.outermost.names[f".{item.name}"] = value
            elif isinstance(item, ast.Assign) and isinstance(item.targets[0], ast.Name):
                scope.outermost.names[f".{item.targets[0].id}"] = merge([self.evaluate(item.value, scope)])


def _stars(arguments: list[Value]) -> int:
    """The folders of a glob that may have any name."""
    constants = (one.constant for one in arguments if isinstance(one.constant, str))
    return sum(text.replace("\\", "/").split("/").count("*") for text in constants)


def _catches_load_errors(handler: ast.ExceptHandler) -> bool:
    names = (
        {node.id for node in ast.walk(handler.type) if isinstance(node, ast.Name)} if handler.type else {"Exception"}
    )
    return bool(names & _CATCHES_LOAD_ERRORS)
