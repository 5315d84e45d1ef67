from cuwheel.host.gpu_health import driver_branch, inspect_runner  # ALIAS

inspect = inspect_runner
__all__ = ["driver_branch", "inspect"]
