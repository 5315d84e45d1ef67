"""A build backend and a GPU runner for the tests that run whole workflows.

The matrix file, .github/cuwheel.yml, lists a project's builds and runners. The fake driver is a stand-in for NVIDIA's,
which reports the GPU architectures in FAKE_GPUS, such as 90. A `declared_arch` makes the file claim another.

`repository` is the test's git repository, in which the workflow runs.
"""

from tests.support.kit import write_fake_driver, write_script

# Builds in two seconds, with nvcc and no package. It fails if a secret has reached its environment.
BACKEND = """
import os, subprocess, zipfile

def build_wheel(folder, *_, **__):
    assert not [name for name, value in os.environ.items() if "secret" in value]
    subprocess.run(["nvcc", "-shared", "-Xcompiler=-fPIC", "kernel.cu", "-o", "libkernel.so"], check=True)
    with zipfile.ZipFile(os.path.join(folder, name := "tiny-1.0-py3-none-linux_x86_64.whl"), "w") as wheel:
        wheel.write("libkernel.so", "tiny/libkernel.so")
        wheel.writestr("tiny/__init__.py", "import ctypes, os; ctypes.CDLL(os.path.join(__path__[0], 'libkernel.so'))")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-linux_x86_64\\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    return name
"""


def gpu_runner(repository, name, arch, declared_arch=None):
    """Return a matrix file's entry for a runner whose Python sees the fake driver, with a GPU of `arch`."""
    folder = repository.work_folder / name
    write_script(folder / "python", f'#!/bin/sh\nLD_LIBRARY_PATH={folder} FAKE_GPUS={arch} exec python3 "$@"\n')
    write_fake_driver(folder)
    keys = f"name: {name}, labels: [self-hosted, {name}], gpu: sm_{declared_arch or arch}, driver: 580"
    return f"  - {{{keys}, interpreter: {folder}/python}}\n"
