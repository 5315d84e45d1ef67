"""Compare whom two builds of a library serve: which GPUs, from which driver on, and how well.

A build's device code, its kernels, runs on a GPU as machine code, or after the driver has compiled its PTX ("JIT"). A
driver is given as its branch, such as 550. A `Binary` is what was read from an ELF or PE file.

Each of a binary's `images` is its code for one architecture, `sm`. An image's `suffix` is the `a` of sm_90a, and its
`isa` is its version of PTX. `ptx_floor` gives the oldest driver that compiles that version.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from cuwheel.analysis import coverage
from cuwheel.analysis.coverage import GpuSupport
from cuwheel.binary.facts import Binary
from cuwheel.catalog import gpus, releases
from cuwheel.catalog.gpus import Gpu

# It stands for the GPUs yet to come, which only PTX can serve. A GPU's `driver` is the oldest that supports it.
_FUTURE_GPU = Gpu(sm=990, driver=coverage.DRIVER_NEWER_THAN_ALL)


class Service(IntEnum):
    """How well a build serves a user. A higher number is better."""

    FAILS = 0
    JIT = 1
    NATIVE = 2
    TUNED = 3  # it also has code for that architecture or its family alone, such as sm_90a


class User(NamedTuple):
    """A GPU with a driver that supports it."""

    gpu: Gpu
    driver: int


Audience = dict[User, Service]  # how one build serves each user


@dataclass(frozen=True)
class PromisedUsers:
    """The users whom the wheel must go on serving, as --arch and --driver name them. By default they are all."""

    gpus: Sequence[Gpu] = ()
    oldest_driver: int = 0

    def narrow(self, audience: Audience) -> Audience:
        """Return the part of a build's service that its replacement must give too.

        A GPU that is newer than all the named ones must still work, but may have to wait for the driver's compiler.
        """
        owed_service = {}
        for user, service in audience.items():
            if user.driver < self.oldest_driver:
                continue
            if not self.gpus or user.gpu in self.gpus:
                owed_service[user] = service
            elif user.gpu > max(self.gpus):
                owed_service[user] = min(service, Service.JIT)
        return owed_service


class WorseServedUsers(NamedTuple):
    """Whom a new build serves worse than an old one did."""

    gpus: tuple[str, ...]  # those on which it does not run
    jit_gpus: tuple[str, ...]  # those that had machine code, and now have only PTX
    driver: int | None  # the driver from which it serves all of the old one's other users; None if that is no newer


def list_users(builds: Sequence[Binary], promise: PromisedUsers) -> list[User]:
    """Return each GPU with each driver at which the verdict on one of these builds can change."""
    drivers = {promise.oldest_driver, coverage.DRIVER_NEWER_THAN_ALL}
    for build in builds:
        drivers.add(coverage.oldest_driver(build))
        drivers.update(releases.ptx_floor(image.isa) for image in build.images if image.isa)
    is_for_arm = any(build.machine == "aarch64" for build in builds)  # the embedded Tegra GPUs come only with those
    possible_gpus = [gpu for gpu in gpus.known_gpus().values() if is_for_arm or not gpu.tegra]
    users = []
    for gpu in sorted({*possible_gpus, *promise.gpus, _FUTURE_GPU}):
        users += [User(gpu, driver) for driver in sorted({*drivers, gpu.driver}) if gpu.supported_by(driver)]
    return users


def find_audience(build: Binary, users: Iterable[User]) -> Audience:
    """Return how a build serves each of these users."""
    tuned_images = [image for image in build.images if image.suffix]
    audience = {}
    for user in users:
        support = coverage.judge_binary(build, user.gpu, user.driver)
        if support == GpuSupport.FAILS:
            audience[user] = Service.FAILS
        elif support == GpuSupport.JIT:
            audience[user] = Service.JIT
        elif any(user.gpu.accepts(image.kind, image.sm, image.suffix) for image in tuned_images):
            audience[user] = Service.TUNED
        else:
            audience[user] = Service.NATIVE
    return audience


def find_loss(*, old: Audience, new: Audience) -> WorseServedUsers:
    """Return whom a new build serves worse than an old one."""
    served_gpus = {user.gpu for user, service in new.items() if service}
    native_gpus = {user.gpu for user, service in new.items() if service >= Service.NATIVE}
    lost_gpus = set()
    jit_gpus = set()
    drivers_needed = []
    for user, service in old.items():
        if user.gpu == _FUTURE_GPU or service == Service.FAILS:
            continue
        if user.gpu not in served_gpus:
            lost_gpus.add(user.gpu)
            continue
        if service >= Service.NATIVE and user.gpu not in native_gpus:
            jit_gpus.add(user.gpu)
        if new[user] == Service.FAILS:
            drivers_needed.append(min(other.driver for other in new if other.gpu == user.gpu and new[other]))
    return WorseServedUsers(
        gpus=tuple(gpu.arch for gpu in sorted(lost_gpus)),
        jit_gpus=tuple(gpu.arch for gpu in sorted(jit_gpus)),
        driver=max(drivers_needed, default=None),
    )
