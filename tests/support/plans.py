"""Provide a sample matrix file, and helpers that read the output of `cuwheel plan`. `ran` is a finished run of it.

The plan has `build` jobs, which make wheels, and `smoke` jobs, which test them. A cell is one build or test that the
file asks for. Its column is `build` or the name of a runner, and it is dropped if it cannot work.
"""

FULL_MATRIX = """
os: [linux, windows]
cuda: [11.8, 12.4, 12.8, 13.0]
python: [3.10, 3.12]
arch: [sm_70, sm_90, sm_120]
runners:
  - {labels: [self-hosted, v100], gpu: V100, driver: 535}
  - {labels: [self-hosted, h100], gpu: sm_90, driver: 580.95.05}
  - {labels: [self-hosted, win], os: windows, gpu: RTX 5090, driver: 570, name: desk, optional: true}
exclude:
  - {os: windows, cuda: 11}
  - {python: 3.10, runner: v100}
include:
  - {os: linux-aarch64, cuda: 13.0, python: 3.12}
pull-request:
  os: linux
  cuda: 13.0
  runners: [h100]
"""


def list_jobs(ran, kind):
    """Return the jobs of one kind, `build` or `smoke`. The run must have succeeded."""
    assert ran.code == 0, ran.err
    return ran.json["matrix"][kind]["include"]


def describe_jobs(ran, kind, *fields):
    """Return a line for each job of one kind, with the values of these fields."""
    return [" ".join(job[field] for field in fields).strip() for job in list_jobs(ran, kind)]


def drop_reasons(ran):
    """Return why each dropped cell was dropped, by its column and CUDA, as in `V100 13.0`."""
    dropped_cells = [cell for cell in ran.json["cells"] if cell["status"] == "dropped"]
    return {f"{cell['column']} {cell['cuda']}": cell["reason"] for cell in dropped_cells}
