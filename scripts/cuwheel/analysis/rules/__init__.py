"""The rules. Each is a function from the model to findings, and is listed here once."""

from cuwheel.analysis.rules import bounds, device, files, linking, machines, packaging, paths, shadowing

# These need only the wheel, so they run even when its dependencies cannot be had.
OF_THE_WHEEL = (
    files.corrupt_binary,
    files.executable_stack,
    files.bundled_driver,
    files.wrong_platform_tag,
    files.wrong_python,
    files.wrong_suffix,
    paths.unsafe_rpath,
    packaging.mislabelled_major,
    device.missing_arch,
    device.ptx_too_new,
    device.driver_floor,
)
# These run for the plain install, and again for each extra that changes what is loaded.
OF_AN_ENVIRONMENT = (
    linking.load_failures,
    linking.mixed_providers,
    files.executable_stack_in_dependency,
    packaging.file_collision,
    shadowing.global_cuda,
    shadowing.earlier_copy,
    shadowing.rival_copy,
    bounds.loose_bound,
)
OF_THE_PLAIN_INSTALL = (
    machines.split_install,
    machines.driver_link,
    machines.no_redistributable,
    paths.needless_rpath,
    bounds.over_pinned,
)

SUMMARIES = {
    "missing-library": "A needed library is not in the wheel, in a dependency or on the platform.",
    "unreachable-library": "A needed library is installed, but nothing leads the loader to it.",
    "missing-symbol": "A library loads and lacks an imported symbol.",
    "loose-bound": "A version that the requirements allow does not work.",
    "over-pinned": "A bound shuts out versions that have every symbol.",
    "shadowable-library": "A global CUDA, or a copy loaded earlier, wins over the declared library.",
    "missing-sublibrary": "A library cannot find what it opens at run time.",
    "mixed-cuda-majors": "The binaries need one CUDA major, and the dependencies or the label give another.",
    "split-install": "The wheel loads only when its dependencies share its folder.",
    "file-collision": "Two wheels of the environment install one path.",
    "metadata-differs": "Wheels of one release declare different requirements.",
    "bundled-driver": "The driver library or its stub is in the wheel.",
    "driver-link": "The driver is linked at load time.",
    "unsafe-rpath": "A search path leads outside the installed packages.",
    "needless-rpath": "A CUDA search path is never used.",
    "executable-stack": "A library asks for an executable stack.",
    "corrupt-binary": "A binary is damaged.",
    "wrong-platform-tag": "The tag promises an older system, or another machine, than the binaries need.",
    "missing-arch": "A requested GPU has no usable code.",
    "ptx-too-new": "A GPU is served only by PTX that the promised driver cannot compile.",
    "driver-floor": "The device code needs a newer driver than promised.",
    "cpu-fallback": "A project with CUDA sources built a wheel with no trace of CUDA.",
    "wrong-cuda": "A build gave a binary of another CUDA than was asked for.",
    "unknown-torch": "A wheel uses torch's C++ interface, and the torch that it was built against is not known.",
    "abi-mismatch": "wrap was asked to span CUDA majors in which an import is gone or differs.",
    "lost-support": "The wheel runs on less than the release that it is compared with.",
    "import-failed": "A real import fails, crashes or hangs.",
    "global-library": "A real import took a CUDA library from outside the environment.",
    "bad-device-code": "The driver cannot load a fatbin that is meant for the GPU.",
    "kernels-left-out": "Compiling the PTX took longer than was allowed.",
    "library-failed": "A small operation in a CUDA library fails or gives a wrong answer.",
    "check-disagrees": "What happened is not what check's model predicts.",
    "test-failed": "The test command fails, crashes or hangs.",
}
