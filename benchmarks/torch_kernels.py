"""Measure loading all of libtorch_cuda.so's kernels, against importing torch and running one operation. Needs a GPU.

`cuwheel smoke` tests a wheel by having the driver load each fatbin (container of GPU code) in it, and this times that
step. `torch_kernels.py PYTHON` uses the torch that is installed for that Python.
"""

import statistics
import sys
import time

from measure import measure_command

from cuwheel import config
from cuwheel.binary import elf
from cuwheel.deps.store import WheelStore
from cuwheel.host import gpu_health
from cuwheel.host.python_environment import PythonEnvironment
from cuwheel.loader.site import File
from cuwheel.smoke import fatbin_loading, kernel_step
from cuwheel.smoke.fatbin_loading import KernelOptions

ROUNDS = 5
ONE_OPERATION = "import torch; (torch.ones(8, device='cuda') * 2).sum().item()"


def load_all_kernels(path, gpu, environment, options):
    """Do all that smoke does for a library: read it, start a process and a context, and load each fatbin.

    Return the seconds that this took, and smoke's summary of it.
    """
    start = time.monotonic()
    with path.open("rb") as stream:
        library = File(str(path), "torch", path.name, elf.read(stream))
    binaries = fatbin_loading.find_fatbins([library], gpu)
    # `probes` runs the child process that does the loading, with that environment's Python.
    fatbin_loading.load_fatbins(binaries, gpu, environment.probes, options)
    seconds = time.monotonic() - start

    reports = [kernel_step.report_binary(binary, gpu) for binary in binaries]
    return seconds, kernel_step.summarise(reports)


def main(python=sys.executable):
    """Time the import and the loading in turns, and print the median of each."""
    settings = config.load({})
    # `select` picks out the settings that concern the loading of kernels.
    options = settings.select(KernelOptions)
    environment = PythonEnvironment.existing(python, WheelStore(settings.package_source_options))
    path = environment.read_installation().site_folder("torch") / "torch/lib/libtorch_cuda.so"
    # The runner is this machine.
    gpu = gpu_health.inspect_runner(settings.cache).gpus[0]

    import_times = []
    load_times = []
    summaries = []
    for _ in range(ROUNDS):
        import_times.append(measure_command(environment.python, "-c", ONE_OPERATION).wall)
        seconds, summary = load_all_kernels(path, gpu, environment, options)
        load_times.append(seconds)
        summaries.append(summary)

    import_seconds = statistics.median(import_times)
    load_seconds = statistics.median(load_times)
    print(f"import torch and run one operation: {import_seconds:.2f} s")
    print(f"{summaries[0]}: {load_seconds:.2f} s, {load_seconds / import_seconds:.2f} of that")


if __name__ == "__main__":
    main(*sys.argv[1:2])
