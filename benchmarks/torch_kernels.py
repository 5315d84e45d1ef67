"""Loading all of libtorch_cuda.so's kernels, against importing torch and running one operation. Needs a GPU.

`torch_kernels.py PYTHON` takes the torch that this Python has.
"""

import statistics
import sys
import time

from measure import cost

from cuwheel import config
from cuwheel.binary import elf
from cuwheel.deps.store import WheelStore
from cuwheel.host import runner
from cuwheel.host.sandbox import Sandbox
from cuwheel.loader.site import File
from cuwheel.smoke import kernels

settings = config.load({})
sandbox = Sandbox.given(sys.argv[1] if sys.argv[1:] else sys.executable, WheelStore(settings.index_options))
path = sandbox.look().home("torch") / "torch/lib/libtorch_cuda.so"
gpu = runner.inspect(settings.cache).gpus[0]


def load_all():
    """Everything that smoke does for this file: reading it, a new process and context, and each fatbin."""
    start = time.monotonic()
    with path.open("rb") as stream:
        test = kernels.KernelTest([File(str(path), "torch", path.name, elf.read(stream))], gpu, sandbox.asker, settings)
    test.run()
    return time.monotonic() - start, kernels.summary(list(test.reports()))


operation = "import torch; (torch.ones(8, device='cuda') * 2).sum().item()"
runs = [(cost(sandbox.python, "-c", operation).wall, *load_all()) for _ in range(5)]
importing, loading = (statistics.median(run[column] for run in runs) for column in (0, 1))
print(f"import torch and run one operation: {importing:.2f} s")
print(f"{runs[0][2]}: {loading:.2f} s, {loading / importing:.2f} of that")
