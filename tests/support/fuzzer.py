"""Fuzz one of cuwheel's parsers, a target in `fuzzing.FUZZ_TARGETS`, with Atheris. scripts/fuzz.py runs this module.

The run goes on after a crash, and keeps one input for each line of cuwheel that raised.

A target's `seeds` are valid inputs. Its `accepts` runs the parser, and raises only if that crashes.
"""

import hashlib
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cuwheel"]):
    from tests.support.fuzzing import FUZZ_TARGETS


def fuzz(target_name, folder, seconds="600"):
    """Fuzz a target for this long. `folder` gets the corpus and the inputs that crash."""
    folder = Path(folder)
    target = FUZZ_TARGETS[target_name]
    corpus = folder / target_name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    libfuzzer_flags = [
        f"-max_total_time={seconds}",
        "-timeout=20",
        "-rss_limit_mb=2048",
        f"-artifact_prefix={folder}/{target_name}-",
    ]

    with tempfile.TemporaryDirectory() as scratch:

        def try_input(data):
            try:
                target.accepts(data, Path(scratch))
            except Exception as error:
                keep_crash(data, error, target_name, folder)

        atheris.Setup([sys.argv[0], str(corpus), *libfuzzer_flags], try_input)
        atheris.Fuzz()


def keep_crash(data, error, target_name, folder):
    """Save and report an input, unless an earlier one raised the same type of error at the same line."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "cuwheel" in frame.filename]
    innermost = frames[-1]
    location = f"{type(error).__name__} at {Path(innermost.filename).name}:{innermost.lineno}"
    location_hash = hashlib.sha256(location.encode()).hexdigest()[:8]
    path = folder / f"crash-{target_name}-{location_hash}"
    if not path.exists():
        path.write_bytes(data)
        print(f"CRASH {location}: {error!s:.200} ({path})", flush=True)


if __name__ == "__main__":
    fuzz(*sys.argv[1:4])
