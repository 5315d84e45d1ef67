"""Collapse a wheel's builds: put a forwarder in the place of each build that is redundant, and add the aliases.

A wheel may hold a build of one library for each CUDA version. A wrapper is the library that `cuwheel wrap` adds, which
lets a build run with several CUDA majors (12 and 13, say). A forwarder is a library with no code that leads to a build,
and an alias is a forwarder under a name that the wheel did not have. cudart is CUDA's runtime library.

A `WrapPlan` says which wrappers a wheel gets, and a `WrappedWheel` holds the changes, not yet written. A member is a
file's path in the wheel, and a `File` is a binary there.

A `Collapsing` is the report's record of all this, and an `Edit` describes one changed file.

A wheel's `listing` has its name, version, requirements and file names. `variants` deals with the builds of one library
for several CUDA or torch versions.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import posixpath
from dataclasses import dataclass, field, replace

from cuwheel.analysis.context import WheelContext
from cuwheel.catalog import libraries, wrapping
from cuwheel.deps.store import WheelStore
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.results import Collapsing, Edit, Forwarder, Redundant
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target
from cuwheel.wrap import aliases, placement, private_cudart
from cuwheel.wrap.audience import PromisedUsers
from cuwheel.wrap.editing import WrappedWheel, apply_plan, write_record
from cuwheel.wrap.forwarders import make_forwarder
from cuwheel.wrap.interchange import BuildInterchangeability, is_copy_of_cudart
from cuwheel.wrap.redundancy import RedundantBuilds, find_redundancy
from cuwheel.wrap.wrap_plan import WrapPlan, plan_for_fewer_binaries
from cuwheel.wrap.wrapper_spec import CUDART


@dataclass
class ForwarderPlan:
    """The forwarders that a wheel is to get."""

    redundancy: RedundantBuilds
    aliases: dict[str, File] = field(default_factory=dict)  # a new member -> the build that it leads to
    # The redundant builds that are only reported, since --collapse was not given.
    left_in_place: list[Redundant] = field(default_factory=list)

    @property
    def targets(self) -> dict[str, File]:
        """Return the build that each forwarder leads to, by the forwarder's member."""
        return {old.member: new for old, new, _ in self.redundancy.replacements} | self.aliases

    def describe(self) -> Collapsing | None:
        """Return the report, or None if there is nothing to say."""
        forwarders = [
            Forwarder(old.member, new.member, loss.gpus, loss.jit_gpus, loss.driver)
            for old, new, loss in self.redundancy.replacements
        ]
        forwarders += [Forwarder(alias, build.member) for alias, build in self.aliases.items()]
        if not forwarders and not self.redundancy.reasons_to_keep:
            return None
        return Collapsing(tuple(forwarders), kept=self.redundancy.reasons_to_keep)


def plan_collapse(plan: WrapPlan, store: WheelStore) -> ForwarderPlan:
    """Decide which builds give way to forwarders, and which aliases there are. Raise InputError if one cannot work."""
    options = plan.options
    interchange = BuildInterchangeability(
        plan.wheel,
        _predict_majors(plan, store),
        drop_signature=options.drop_signature,
        searches_beside_dlls=placement.searches_beside_dlls(plan.archive, plan.wheel),
    )
    if options.collapse:
        collapse = ForwarderPlan(find_redundancy(interchange, _read_promise(plan)))
    else:
        replacements = find_redundancy(interchange, PromisedUsers()).replacements
        collapse = ForwarderPlan(
            RedundantBuilds(), left_in_place=[Redundant(old.member, new.member) for old, new, _ in replacements]
        )
    remaining = [file for file in variants.without_forwarders(interchange.files) if file.member not in collapse.targets]
    collapse.aliases = aliases.find_aliases(remaining, options.aliases, interchange)
    return collapse


def wrap_and_collapse(plan: WrapPlan, collapse: ForwarderPlan, store: WheelStore) -> WrappedWheel:
    """Return the changes that wrap the builds which stay, and add the forwarders."""
    replaced = {old.member for old, _, _ in collapse.redundancy.replacements}
    unused = _find_unused_additions(plan.wheel, replaced)
    if replaced:
        plan = plan_for_fewer_binaries(plan, _without(plan.wheel, replaced | unused), store.cache)
    draft = apply_plan(plan, store)

    for member, target in collapse.targets.items():
        draft.rewrite.files[member] = make_forwarder(member, target)
        if member in replaced:
            draft.edits.append(Edit(member, f"forward to {target.member}", "that build serves its users"))
        else:
            draft.edits.append(Edit(member, f"add it, forwarding to {target.member}", "an alias"))
    for member in sorted(unused):
        draft.rewrite.removed.add(member)
        draft.edits.append(Edit(member, "remove it", "no build that stays needs it"))
    if replaced and plan.wheel.wrapped and not plan.specs:  # an earlier `cuwheel wrap` recorded the replaced builds
        write_record(draft, plan.wheel.wrapped)
    return draft


def _read_promise(plan: WrapPlan) -> PromisedUsers:
    """Return the users that --arch and --driver name. What `all-major` means depends on the wheel's compiler."""
    promises = plan.options.promises  # the options that say which GPUs, driver and platform the wheel is for
    target = Target.for_wheel(plan.wheel.listing, promises.platform, promises.python_version)
    context = WheelContext(plan.wheel, promises, target)
    return PromisedUsers(context.requested_gpus, oldest_driver=context.promised_driver or 0)


def _predict_majors(plan: WrapPlan, store: WheelStore) -> dict[str, set[int]]:
    """Return the majors that each binary will run with, if it is or gets wrapped and then links no CUDA library."""
    wheel = plan.wheel
    majors: dict[str, set[int]] = {}
    for wrapped in wheel.wrapped:  # one record for each library that an earlier `cuwheel wrap` took over
        for member in wrapped.importers:
            spanned = majors.setdefault(member, set(wrapping.known_majors()))
            if wrapped.opened:  # the wrapper opens the user's copy of this library
                spanned.intersection_update(map(int, wrapped.sonames_by_major))

    taken_over: dict[str, set[str]] = {}  # by member: the libraries that it will no longer link
    for spec in plan.specs:
        # A spec describes one wrapper. Of its binaries, only those with a CUDA version in their path count.
        members = [member for member in spec.links if variants.for_any_cuda(member) != member]
        stays_linked = set()
        if members and CUDART in spec.sonames and not private_cudart.find_cudart(spec, store, plan.options.toolkit):
            stays_linked.add(spec.sonames[CUDART])
        for member in members:
            majors[member] = majors.get(member, set(plan.majors[spec])) & set(plan.majors[spec])
            taken_over.setdefault(member, set()).update(set(spec.links[member].values()) - stays_linked)

    def links_cuda(member: str) -> bool:
        gone = {name.lower() for name in taken_over.get(member, ())}
        needs = [name for name in wheel.binaries[member].all_needs if name.lower() not in gone]
        # A copy with a hash in its name, as auditwheel makes them, belongs to the wheel.
        needs = [name for name in needs if not libraries.is_renamed(name)]
        return any(libraries.identify(name) or libraries.is_driver_library(name) for name in needs)

    return {
        member: spanned for member, spanned in majors.items() if member in wheel.binaries and not links_cuda(member)
    }


def _find_unused_additions(wheel: WheelFacts, replaced: set[str]) -> set[str]:
    """Return the wrappers and the copies of cudart that only the replaced builds link."""
    needed_by_replaced: set[str] = set()
    needed_by_others: set[str] = set()
    for member, binary in wheel.binaries.items():
        needed = needed_by_replaced if member in replaced else needed_by_others
        needed.update(binary.all_needs)
    wrappers = {wrapped.wrapper for wrapped in wheel.wrapped}
    unused = set()
    for member in wheel.binaries:
        name = posixpath.basename(member)
        if name in needed_by_replaced - needed_by_others and (member in wrappers or is_copy_of_cudart(name)):
            unused.add(member)
    return unused


def _without(wheel: WheelFacts, members: set[str]) -> WheelFacts:
    """Return a wheel's facts as if it lacked these binaries."""
    records = [
        replace(wrapped, importers=tuple(member for member in wrapped.importers if member not in members))
        for wrapped in wheel.wrapped
        if wrapped.wrapper not in members
    ]
    binaries = {member: binary for member, binary in wheel.binaries.items() if member not in members}
    return replace(wheel, binaries=binaries, wrapped=tuple(records))
