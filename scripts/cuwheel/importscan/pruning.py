"""Drop the steps that cannot matter. A big package has ten thousand imports, and is played many times."""

from collections import ChainMap
from collections.abc import Collection, Iterable
from dataclasses import replace

from cuwheel.importscan import script
from cuwheel.importscan.script import Step, lineage

Modules = dict[str, tuple[Step, ...]]
_Done = ChainMap[object, None]  # a set that can branch without being copied


def pruned(modules: Modules, roots: Iterable[str], extensions: Collection[str]) -> Modules:
    """A root package is always imported before its modules, so whatever its import does need not be done again."""
    result: Modules = {}
    packages: dict[str, Modules] = {root: {} for root in roots}
    for name, steps in modules.items():
        for root in packages.keys() & lineage(name):
            packages[root][name] = steps
    for root, inside in packages.items():
        pruner = _Pruner(root, inside, extensions)
        try:
            pruner.visit(root, done := _Done())
        except RecursionError:
            result |= inside
            continue
        for name in inside.keys() - pruner.kept.keys():
            pruner.kept[name] = pruner.prune(inside[name], done.new_child(), follow=False)
        result |= {name: pruner.kept[name] for name in sorted(pruner.kept) if pruner.kept[name]}
    return result


class _Pruner:
    def __init__(self, root: str, modules: Modules, extensions: Collection[str]) -> None:
        self.root, self.modules, self.extensions = root, modules, extensions
        self.kept: Modules = {}

    def visit(self, module: str, done: _Done) -> bool:
        """Returns whether importing it now does anything."""
        matters = False
        for name in lineage(module):
            if name not in done:
                done[name] = None
                if name in self.modules and name not in self.kept:
                    self.kept[name] = self.modules[name]  # stands in while an import cycle is open
                    self.kept[name] = self.prune(self.modules[name], done)
                matters = matters or bool(self.kept.get(name))
        return matters

    def prune(self, steps: Iterable[Step], done: _Done, follow: bool = True) -> tuple[Step, ...]:
        kept = []
        for step in steps:
            if step.kind == script.ATTEMPT:
                rescue = self.prune(step.rescue, done.new_child(), follow=False)
                if body := self.prune(step.body, done, follow):
                    kept.append(replace(step, body=body, rescue=rescue))
            elif step.kind not in (script.IMPORT, script.CALL) or step.names[0] in self.extensions:
                if step.kind == script.IMPORT and follow:
                    self.visit(step.names[0], done)
                kept.append(step)
            elif step.kind == script.CALL or self.root not in lineage(step.names[0]):
                kept += [step] * (step.names not in done)
                done[step.names] = None
            elif self.visit(step.names[0], done) if follow else step.names[0] not in done:
                kept.append(step)
        return tuple(kept)
