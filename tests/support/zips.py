"""Write a zip again in another form, with zipfile rather than cuwheel's own code, and make content for zips."""

import io
import random
import zipfile


def repack(path, *, stream=None, rename=str, method=zipfile.ZIP_DEFLATED, zip64=False, first_members=None):
    """Rewrite the zip at `path`, and return that path.

    `stream` is the BytesIO that zipfile writes to. `rename` changes each member's name. `first_members` maps the names
    of members to add at the front to their contents.
    """
    stream = stream or io.BytesIO()
    members = list((first_members or {}).items())
    with zipfile.ZipFile(path) as old_zip:
        members += [(name, old_zip.read(name)) for name in old_zip.namelist()]
    with zipfile.ZipFile(stream, "w") as new_zip:
        for name, content in members:
            info = zipfile.ZipInfo("placeholder")
            info.filename = rename(name)  # the constructor would tidy the name
            info.compress_type = method
            with new_zip.open(info, "w", force_zip64=zip64) as file:
                file.write(content)
    path.write_bytes(stream.getvalue())
    return path


def compressible_noise(size, seed=0):
    """Return bytes that deflate well, with matches that reach far back."""
    rng = random.Random(seed)
    words = [rng.randbytes(rng.randint(2, 9)) for _ in range(3000)]
    return b"".join(rng.choices(words, k=size // 5))[:size]
