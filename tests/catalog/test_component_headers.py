"""Compare cuwheel's table of which component holds each header with a real CUDA toolkit.

A component is a part of the toolkit that can be installed separately. Each has a folder under `licenses`.

From the shared fixtures and helpers:
- `toolkit` is the root folder of a real CUDA 13.0 with cuBLAS.
"""

from cuwheel.catalog import components


def test_the_table_of_headers_agrees_with_a_real_toolkit(toolkit):
    named_by_table = {components.component_with_header(header.name) for header in (toolkit / "include").glob("*.h")}
    named_by_table.discard("")  # for the headers that the table does not list
    installed = {folder.name for folder in (toolkit / "licenses").iterdir()}

    assert "cublas" in named_by_table
    assert named_by_table <= installed
