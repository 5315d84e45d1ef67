"""Test with random fatbins that slimming keeps images whole, is idempotent and refuses damage, and test its verifier.

A fatbin is a container of "images", each some kernels for one GPU. `fatbins` writes and reads them, and `slim_binary`
is the part of `cuwheel slim` that handles one file.

`code` makes an image, and `fatbin_entry` gives it a header for a target: `sm_90` is machine code, and `compute_90` is
PTX. `fatbin` takes entries or targets, and `elf_with_fatbins` puts fatbins into an ELF library. `AllowedChanges` says
what slimming may do: drop the images that its `gpus`, the "promised" ones, do not use, and compress with Zstandard.
"""

import io
import struct
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuwheel.binary import elf
from cuwheel.binary.facts import BinaryFormat
from cuwheel.binary.source import DamagedBinaryError
from cuwheel.catalog import gpus
from cuwheel.slim import SlimOptions, repacking
from cuwheel.slim.binaries import slim_binary
from cuwheel.slim.verify import AllowedChanges, verify_slimmed
from tests.support import fatbins
from tests.support.fatbins import LZ4_FLAG, ZSTD_FLAG, code, elf_with_fatbins, fatbin, fatbin_entry

ARCHITECTURES = ("70", "75", "80", "86", "87", "90", "90a", "100", "100a", "100f", "103f", "120")
TARGETS = [f"{prefix}_{number}" for prefix in ("sm", "compute") for number in ARCHITECTURES]
IMAGES = st.builds(lambda noise, lines: code("k", lines) + noise * 8, st.binary(max_size=40), st.integers(0, 100))
ENTRIES = st.builds(fatbin_entry, st.sampled_from(TARGETS), IMAGES, st.sampled_from([0, LZ4_FLAG, ZSTD_FLAG]))
FATBINS = st.lists(
    st.lists(ENTRIES, min_size=1, max_size=6).map(lambda entries: fatbin(*entries)), min_size=1, max_size=3
)
ALLOWED = st.builds(
    AllowedChanges, st.lists(st.sampled_from(list(gpus.known_gpus().values())), max_size=3), st.booleans()
)
SLIM_FOR_HOPPER = AllowedChanges([gpus.gpu(90)], zstd=True)


def slimmed(binary, allowed, facts=None):
    """Return a library's bytes after slimming at Zstandard level 3. `facts` replaces what `elf.read` finds in it."""
    with tempfile.TemporaryDirectory() as folder:
        original = Path(folder, "original")
        result = Path(folder, "slimmed")
        original.write_bytes(binary)
        outcome = slim_binary(
            original, result, facts or elf.read(io.BytesIO(binary)), allowed, SlimOptions(slim_level=3)
        )
        return result.read_bytes() if outcome.is_changed else binary


def runs_on(gpu, images):
    """Return the kinds of code among these images that a GPU can use."""
    kinds = set()
    for name, _ in images:
        prefix, _, number = name.partition("_")
        kind = "sass" if prefix == "sm" else "ptx"
        if gpu.accepts(kind, int(number.rstrip("af")), number.lstrip("0123456789")):
            kinds.add(kind)
    return kinds


@settings(max_examples=60)
@given(FATBINS, ALLOWED)
def test_kept_images_unpack_to_the_same_bytes_and_no_promised_gpu_is_lost(contents, allowed):
    binary = elf_with_fatbins(*contents)

    before = fatbins.unpack(binary)
    after = fatbins.unpack(slimmed(binary, allowed))

    assert after.keys() == before.keys()
    for offset, images in after.items():
        kept_names = {name for name, _ in images}
        assert images == [(name, image) for name, image in before[offset] if name in kept_names]
        assert images
        for gpu in allowed.gpus or gpus.known_gpus().values():
            assert runs_on(gpu, images) == runs_on(gpu, before[offset])
        # sm_200 stands for a GPU that does not exist yet.
        assert runs_on(gpus.gpu(200), images) == runs_on(gpus.gpu(200), before[offset])


@settings(max_examples=60)
@given(FATBINS, ALLOWED)
def test_slimming_twice_changes_nothing(contents, allowed):
    once = slimmed(elf_with_fatbins(*contents), allowed)

    assert slimmed(once, allowed) == once


@settings(max_examples=60)
@given(st.sampled_from(["fatbin", "header", "padded", "stored", "unpacked"]), st.integers(1, 1 << 12), st.booleans())
def test_a_size_that_cannot_be_right_is_refused(field, excess, is_first):
    entries = [fatbin_entry("sm_90"), fatbin_entry("compute_90")]
    sound = elf_with_fatbins(fatbin(*entries))
    start = sound.index(fatbins.MAGIC)
    entry_start = sound.index(entries[0 if is_first else 1])
    # The size of all entries, and then the sizes of one entry's header and of its image: padded, stored and unpacked.
    offset, amount = {
        "fatbin": (start + 8, excess << 17),
        "header": (entry_start + 4, excess << 14),
        "padded": (entry_start + 8, excess << 14),
        "stored": (entry_start + 16, excess + 8),
        "unpacked": (entry_start + 56, excess),
    }[field]
    damaged = bytearray(sound)
    struct.pack_into("<I", damaged, offset, struct.unpack_from("<I", sound, offset)[0] + amount)

    with pytest.raises(DamagedBinaryError):
        slimmed(bytes(damaged), SLIM_FOR_HOPPER, facts=elf.read(io.BytesIO(sound)))


@settings(max_examples=150)
@given(st.integers(8, 200), st.integers(1, 255), ALLOWED)
def test_any_changed_byte_is_refused_or_leaves_the_rest_of_the_file_alone(position, flipped_bits, allowed):
    content = fatbin(fatbin_entry("sm_80", code("k", 5)), "sm_90")
    sound = elf_with_fatbins(content)
    start = sound.index(content)
    damaged = bytearray(sound)
    damaged[start + position] ^= flipped_bits

    try:
        after = slimmed(bytes(damaged), allowed, facts=elf.read(io.BytesIO(sound)))
    except DamagedBinaryError:
        return

    assert after[:start] == sound[:start]
    assert after[start + len(content) :] == sound[start + len(content) :]


def test_the_result_does_not_depend_on_the_size_of_a_batch(monkeypatch):
    binary = elf_with_fatbins(fatbin(*TARGETS[:7]), fatbin(*TARGETS[7:]))
    in_one_batch = slimmed(binary, AllowedChanges((), zstd=True))
    monkeypatch.setattr(repacking, "_BATCH_SIZE", 1)

    assert slimmed(binary, AllowedChanges((), zstd=True)) == in_one_batch != binary


SLIMMED_FATBIN = fatbin(fatbin_entry("sm_90", compression=ZSTD_FLAG))


@pytest.mark.parametrize(
    ("content", "allowed", "problem"),
    [
        (fatbin("sm_80"), SLIM_FOR_HOPPER, "has lost code for sm_90"),
        (SLIMMED_FATBIN, AllowedChanges((), zstd=True), "has lost an image"),
        (SLIMMED_FATBIN, SLIM_FOR_HOPPER._replace(zstd=False), "needs a newer driver"),
        (fatbin(fatbin_entry("sm_90", code("other"))), SLIM_FOR_HOPPER, "has an image that it did not have"),
        (SLIMMED_FATBIN + b"left over", SLIM_FOR_HOPPER, "does not end where it says"),
        (SLIMMED_FATBIN[:-40] + bytes(40), SLIM_FOR_HOPPER, "cannot be decompressed"),
        (SLIMMED_FATBIN + bytes(1 << 16) + b"x", SLIM_FOR_HOPPER, "outside its fatbins"),
        (bytes(8) + SLIMMED_FATBIN, SLIM_FOR_HOPPER, "is gone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_verifier_catches_a_wrong_edit(tmp_path, content, allowed, problem):
    original = tmp_path / "original"
    edited = tmp_path / "edited"
    original.write_bytes(elf_with_fatbins(fatbin("sm_80", "sm_90")))
    edited.write_bytes(elf_with_fatbins(SLIMMED_FATBIN))
    verify_slimmed(original, edited, BinaryFormat.ELF, SLIM_FOR_HOPPER)
    edited.write_bytes(elf_with_fatbins(content))

    with pytest.raises(DamagedBinaryError, match=problem):
        verify_slimmed(original, edited, BinaryFormat.ELF, allowed)
