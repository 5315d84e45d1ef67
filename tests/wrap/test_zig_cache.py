"""Test when zig's cache is emptied. A small function that writes one file, and reads it, stands in for zig.

zig is the C compiler that cuwheel uses, and keeps what it has compiled in its cache's folder `o`.
"""

import pytest

from cuwheel.storage.cache import Cache
from cuwheel.util.process import ProcessResult
from cuwheel.wrap.zig_cache import run_with_sound_cache

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.mark.parametrize("is_recorded", [True, False])  # whether the cache has its files' hashes; an older one has not
def test_a_damaged_output_is_made_again(tmp_path, is_recorded):
    stub = tmp_path / "zig/o/1/libc.so.6"

    def run_zig():
        if not stub.parent.exists():
            stub.parent.mkdir(parents=True)
            stub.write_text("good")
        # Damage that was recorded must be found even if zig does not fail.
        exit_code = int(stub.read_text() != "good" and not is_recorded)
        return ProcessResult(exit_code, stub.read_text())

    if is_recorded:
        run_with_sound_cache(Cache(tmp_path), run_zig)
    else:
        run_zig()
    stub.write_text("gold")

    assert run_with_sound_cache(Cache(tmp_path), run_zig).output == "good"
