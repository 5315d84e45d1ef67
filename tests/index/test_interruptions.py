"""Kill a run of `cuwheel index` at each of its writes, and start several runs at once.

`list_sound_wheels` follows every link of an index, and asserts that each file is there and has its hash.

The fixture `offline` runs a command line with an empty cache and no package index.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.kit import REPO_ROOT, write_wheel
from tests.support.static_sites import list_sound_wheels

VARIABLES = {"PYTHONPATH": str(REPO_ROOT / "scripts"), "CUWHEEL_NO_INDEX": "1"}
# For each number, forks a run on a copy of the site that is killed just before that rename or removal in the copy.
KILL_AT_EACH_WRITE = """
import itertools, os, shutil, signal, sys
import cuwheel.index
from cuwheel import cli

def kill_at(countdown, site):
    def hook(event, arguments):
        if event in ("os.rename", "os.remove") and site in str(arguments[0]) and os.path.exists(arguments[0]):
            if next(countdown) == 0:
                os.kill(os.getpid(), signal.SIGKILL)
    sys.addaudithook(hook)

for number in itertools.count():
    site = shutil.copytree("site", f"killed/{number}")
    if os.fork() == 0:
        kill_at(itertools.count(number, -1), site)
        os._exit(cli.main([*sys.argv[1:], "-o", site]))
    if os.waitstatus_to_exitcode(os.wait()[1]) != -signal.SIGKILL:
        break
"""


def test_a_kill_at_any_write_leaves_every_link_sound_and_the_next_run_finishes(offline, tmp_path):
    earlier = {write_wheel("first", "demo", version).name for version in ("1.0", "1.0+cu126")}
    offline("index", "first", "-o", "site")
    for version in ("1.0", "1.1", "1.1+cu130"):
        write_wheel("second", "demo", version, {"demo.py": ""})
    arguments = ["index", "second", "--replace", "--yank", "demo==1.0+cu126"]
    variables = os.environ | VARIABLES | {"CUWHEEL_CACHE_DIR": str(tmp_path / "cache")}

    subprocess.run([sys.executable, "-c", KILL_AT_EACH_WRITE, *arguments], env=variables, check=True)

    *killed, finished = sorted(Path("killed").iterdir(), key=lambda site: int(site.name))
    pages = [path.relative_to(finished) for path in finished.rglob("*.html")]
    assert len(killed) > 12
    for site in killed:
        assert list_sound_wheels(site) >= earlier
        assert offline(*arguments, "-o", site).code == 0
        assert [(site / page).read_bytes() for page in pages] == [(finished / page).read_bytes() for page in pages]
        assert list(site.rglob(".*")) == []


def test_runs_at_the_same_time_lose_no_wheel(tmp_path):
    wheels = [write_wheel("dist", "demo", f"1.{number}") for number in range(8)]
    code = """
import os, sys
from cuwheel.config import Settings
from cuwheel.index import index
for wheel in sys.argv[1:]:
    if os.fork() == 0:
        os._exit(index([wheel], "site", Settings(no_index=True, cache_dir="cache")).exit_code)
sys.exit(max(os.wait()[1] for _ in sys.argv[1:]))
"""

    subprocess.run([sys.executable, "-c", code, *wheels], env=os.environ | VARIABLES, check=True)

    assert list_sound_wheels("site") == {path.name for path in wheels}
