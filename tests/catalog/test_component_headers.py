"""The catalog's table of which component holds each header, held against a real toolkit."""

from cuwheel.catalog import components


def test_the_table_of_headers_agrees_with_a_real_toolkit(toolkit):
    named_by_table = {components.component_with_header(header.name) for header in (toolkit / "include").glob("*.h")}
    named_by_table.discard("")  # for the headers that the table does not list
    installed = {folder.name for folder in (toolkit / "licenses").iterdir()}

    assert "cublas" in named_by_table
    assert named_by_table <= installed
