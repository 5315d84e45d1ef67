"""Record which toolkits the running GitHub jobs have installed, so that pruning spares them.

A job's later steps use a toolkit while no process of cuwheel runs, so no lock can stand for them. A *claim* is a small
file in the cache instead. It has a *marker*, a file of the same name in the job's RUNNER_TEMP, which the runner empties
at the start and at the end of each job. So a claim has ended once its marker is gone.

Runners that share a cache may be unable to see each other's folders, as in containers. Such a claim counts for as long
as any job could last.

A `ToolkitCache` is the part of cuwheel's cache that holds CUDA toolkits. Each has its `root` folder below
`toolkits_folder`.
"""

import contextlib
import json
import os
import platform
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cuwheel.storage.cache import LONGEST_JOB_SECONDS
from cuwheel.storage.files import atomic_write
from cuwheel.storage.toolkit_cache import ToolkitCache
from cuwheel.util import serialize


@dataclass(frozen=True)
class _Claim:
    """The content of a claim's file."""

    toolkit: str  # its folder, relative to that of all toolkits
    temp_folder: str  # RUNNER_TEMP, as the job sees it
    work_folder_id: str  # identifies the folder above that, wherever it is mounted
    runner: str  # RUNNER_NAME
    host: str  # the network name of the machine, or of the job's container


def claim(toolkits: ToolkitCache, root: Path) -> None:
    """Claim a toolkit until this GitHub job ends. Outside a job, do nothing."""
    temp_folder = os.environ.get("RUNNER_TEMP")
    if not temp_folder:
        return
    with contextlib.suppress(OSError):  # a cache may be shared read-only
        _read_running(toolkits)  # this clears the ended claims away
        with tempfile.NamedTemporaryFile(prefix="cuwheel-claim-", dir=temp_folder, delete=False) as marker:
            name = Path(marker.name).name
        record = _Claim(
            toolkit=root.relative_to(toolkits.toolkits_folder).as_posix(),
            temp_folder=os.path.abspath(temp_folder),
            work_folder_id=_identify(Path(temp_folder).absolute().parent),
            runner=os.environ.get("RUNNER_NAME", ""),
            host=platform.node(),
        )
        with atomic_write(toolkits.claims_folder / name) as stream:
            stream.write(json.dumps(serialize.dump(record)).encode())


def list_claimed(toolkits: ToolkitCache, include_own_job: bool) -> set[Path]:
    """Return the folders of the toolkits that running jobs have claimed."""
    own_temp_folder = os.environ.get("RUNNER_TEMP")
    claimed = set()
    for name, record in _read_running(toolkits).items():
        is_own = own_temp_folder and os.path.exists(Path(own_temp_folder, name))
        if include_own_job or not is_own:
            claimed.add(toolkits.toolkits_folder / record.toolkit)
    return claimed


def _read_running(toolkits: ToolkitCache) -> dict[str, _Claim]:
    """Return the claims that still count, by the names of their files, and remove the others."""
    running = {}
    for path in toolkits.claims_folder.glob("cuwheel-claim-*"):
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):  # just removed, or damaged
            record = serialize.load(_Claim, json.loads(path.read_bytes()))
            if time.time() - path.stat().st_mtime > LONGEST_JOB_SECONDS or _has_ended(record, path.name):
                path.unlink()
            else:
                running[path.name] = record
    return running


def _has_ended(record: _Claim, marker_name: str) -> bool:
    """Return whether the job's folders can be seen from here, and its marker is gone."""
    is_same_runner = record.runner and record.runner == os.environ.get("RUNNER_NAME")
    if not is_same_runner and record.host != platform.node():  # a cloned machine has the same numbers for its folders
        return False
    temp_folder = Path(record.temp_folder)
    # A runner's job in a container and its job outside see the same folder under different paths.
    own_temp_folder = Path(os.environ.get("RUNNER_TEMP") or temp_folder)
    for work_folder in (temp_folder.parent, own_temp_folder.parent):
        with contextlib.suppress(OSError):
            if _identify(work_folder) == record.work_folder_id:
                return _is_gone(work_folder / temp_folder.name / marker_name)
    return False


def _is_gone(path: Path) -> bool:
    """Return whether a file does not exist. Raise if this user may not look, where Path.exists may say no."""
    try:
        path.stat()
    except FileNotFoundError:
        return True
    return False


def _identify(folder: Path) -> str:
    status = folder.stat()
    return f"{status.st_dev} {status.st_ino}"
