from typing import Any  # ALIAS

from cuwheel.smoke import fatbin_loading, kernel_step

summary = kernel_step.summarise


class KernelTest:
    def __init__(self, files: Any, gpu: Any, probes: Any, settings: Any) -> None:
        self.binaries = fatbin_loading.find_fatbins(files, gpu)
        self.arguments = (gpu, probes, settings)

    def run(self) -> str:
        return fatbin_loading.load_fatbins(self.binaries, *self.arguments)

    def reports(self) -> Any:
        return [kernel_step.report_binary(binary, self.arguments[0]) for binary in self.binaries]
