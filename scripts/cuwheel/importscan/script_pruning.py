"""Drop the steps of a wheel's script that cannot affect which libraries are loaded.

A script is an outline of a wheel's Python code. It reduces each module to steps, such as "import this" or "dlopen
that". `step.names` says what a step acts on: for an import or a call, `names[0]` is the module that is imported or that
has the function.

The loader's simulation runs through a script many times, and a big package has ten thousand imports. So an import is
dropped if the same module was imported before. It is also dropped if its module loads nothing, where that is known.
A step is "needed" if the root's import surely takes it, and fails with it. The first needed import of a module is kept
even after another, such as one in a `try`, since it shows that the package cannot do without the module.

"Roots" are the wheel's top-level packages, and "extensions" are the names of its extension modules.
"""

from collections import ChainMap
from collections.abc import Collection, Iterable
from dataclasses import replace

from cuwheel.importscan.script import ScriptStep, StepKind, with_parent_packages

StepsByModule = dict[str, tuple[ScriptStep, ...]]
# What has run before the current step: the name of each of the package's own modules that was imported, and the `names`
# of each step that imported or called another package. The value says whether a needed step did so. `new_child` gives a
# branch, whose additions the original does not see, for code that may not run.
_AlreadyDone = ChainMap[object, bool]


def prune(modules: StepsByModule, roots: Iterable[str], extensions: Collection[str]) -> StepsByModule:
    """Return the modules that affect loading, each with only the steps that do."""
    modules_by_root: dict[str, StepsByModule] = {root: {} for root in roots}
    for module, steps in modules.items():
        for root in modules_by_root.keys() & with_parent_packages(module):
            modules_by_root[root][module] = steps

    pruned: StepsByModule = {}
    for root, package_modules in modules_by_root.items():
        pruned |= _PackagePruner(root, package_modules, extensions).prune_package()
    return pruned


class _PackagePruner:
    """Prunes the modules of one top-level package."""

    def __init__(self, root: str, modules: StepsByModule, extensions: Collection[str]) -> None:
        self._root = root
        self._modules = modules
        self._extensions = extensions
        self._pruned: StepsByModule = {}

    def prune_package(self) -> StepsByModule:
        """Return the package's modules that have steps left, or all of them if its imports nest too deeply."""
        done = _AlreadyDone()
        try:
            self._follow_import(self._root, done, is_needed=True)
        except RecursionError:
            return self._modules
        # The root is always imported before its modules, so they need not repeat what its import does.
        for module in self._modules.keys() - self._pruned.keys():
            self._pruned[module] = self._prune_steps(self._modules[module], done.new_child(), follow_imports=False)
        return {module: steps for module, steps in sorted(self._pruned.items()) if steps}

    def _follow_import(self, module: str, done: _AlreadyDone, is_needed: bool) -> bool:
        """Prune a module and its parent packages. Return whether importing it at this point does anything."""
        has_effect = False
        for name in with_parent_packages(module):
            if _is_repeat(name, done, is_needed):
                continue
            done[name] = is_needed
            if name in self._modules and name not in self._pruned:
                self._pruned[name] = self._modules[name]  # a placeholder, in case an import cycle comes back here
                steps = self._modules[name]
                self._pruned[name] = self._prune_steps(steps, done, follow_imports=True, are_needed=is_needed)
            if self._pruned.get(name):
                has_effect = True
        return has_effect

    def _prune_steps(
        self, steps: Iterable[ScriptStep], done: _AlreadyDone, follow_imports: bool, are_needed: bool = False
    ) -> tuple[ScriptStep, ...]:
        """Return the steps that matter.

        `follow_imports` is true for code that surely runs when the root is imported. Each module that such code imports
        is then pruned at once, is added to `done`, and is known to load something or nothing. It is false for an
        `except` block and for a module that the root does not import. That code may never run, so its imports are not
        looked into, and only those that are in `done` already are dropped.

        This function is not split up, to save stack frames when imports nest deeply.
        """
        kept = []
        for step in steps:
            is_needed = are_needed and step.certain
            if step.kind == StepKind.ATTEMPT:  # a `try` statement, whose `rescue` is its `except` blocks
                rescue = self._prune_steps(step.rescue, done.new_child(), follow_imports=False)
                # It is `strict` if no handler swallows a failed load or a module that is not installed.
                body = self._prune_steps(step.body, done, follow_imports, is_needed and step.strict)
                if body:
                    kept.append(replace(step, body=body, rescue=rescue))
            elif self._is_always_kept(step):
                if step.kind == StepKind.IMPORT and follow_imports:
                    self._follow_import(step.names[0], done, is_needed)
                kept.append(step)
            elif self._leaves_package(step):
                if not _is_repeat(step.names, done, is_needed):
                    kept.append(step)
                    done[step.names] = is_needed
            elif follow_imports:
                if self._follow_import(step.names[0], done, is_needed):
                    kept.append(step)
            elif step.names[0] not in done:
                kept.append(step)
        return tuple(kept)

    def _is_always_kept(self, step: ScriptStep) -> bool:
        """Return whether a step itself loads a binary or changes the search for one."""
        return step.kind not in (StepKind.IMPORT, StepKind.CALL) or step.names[0] in self._extensions

    def _leaves_package(self, step: ScriptStep) -> bool:
        """Return whether an import or a call runs another package's code, whose effect is not known here."""
        return step.kind == StepKind.CALL or self._root not in with_parent_packages(step.names[0])


def _is_repeat(key: object, done: _AlreadyDone, is_needed: bool) -> bool:
    """Return whether a step says nothing that an earlier one did not."""
    return key in done and (done[key] or not is_needed)
