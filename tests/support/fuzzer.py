"""What scripts/fuzz.py runs. It goes on after a crash, and keeps one input for each place that raised."""

import hashlib
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cuwheel"]):
    from tests.support.fuzzing import TARGETS

name, folder, seconds = sys.argv[1], Path(sys.argv[2]), (sys.argv[3:] or ["600"])[0]
run, seeds = TARGETS[name]
(corpus := folder / name).mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(seeds()):
    (corpus / f"seed-{number}").write_bytes(seed)


def one(data):
    try:
        run(data, Path(scratch))
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "cuwheel" in frame.filename]
        place = f"{type(error).__name__} at {Path(frames[-1].filename).name}:{frames[-1].lineno}"
        if not (kept := folder / f"crash-{name}-{hashlib.sha256(place.encode()).hexdigest()[:8]}").exists():
            kept.write_bytes(data)
            print(f"CRASH {place}: {error!s:.200} ({kept})", flush=True)


with tempfile.TemporaryDirectory() as scratch:
    limits = (f"-max_total_time={seconds}", "-timeout=20", "-rss_limit_mb=2048", f"-artifact_prefix={folder}/{name}-")
    atheris.Setup([sys.argv[0], str(corpus), *limits], one)
    atheris.Fuzz()
