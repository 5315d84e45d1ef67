"""Measure what a job on a fresh runner downloads, and what GitHub's cache saves it.

The first table runs each job's steps on examples/gemm twice, through a proxy that counts bytes: with nothing, and then
with only the folders that the job actions keep. The second compares fetching each kind of entry with unpacking it, as
actions/cache does with tar and zstd. `caching.py jobs` and `caching.py entries` print only one of them.

The job actions are those in actions/jobs/, and an entry is one archive in GitHub's cache. The launcher,
scripts/launcher.py, installs groups of cuwheel's dependencies. A cost's `wall` is its seconds by the clock.
"""

import glob
import http.server
import json
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path

from measure import measure_command, median_costs_in_turns, print_table_head, print_table_row

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.support.registry_proxy import RegistryProxy, env_for_sole_index  # noqa: E402

ROUNDS = 3
PYTHON = (sys._base_executable, "-I")
MATRIX = f"project: gemm\ncuda: [12.8]\npython: [3.{sys.version_info.minor}]\narch: [sm_90]\ncpu-tests: true\n"
CACHE = Path("cache")

TOOLKIT = ("toolkits/parts", "toolkits/x86_64")  # the folders of a toolkit's entry, within the cache


def serve(handler):
    """Start a server on loopback for as long as this program runs, and return `HOST:PORT`."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"127.0.0.1:{server.server_port}"


def pack(archive, patterns):
    """Return the cost of archiving some folders as actions/cache/save does."""
    paths = [os.path.relpath(path) for pattern in patterns for path in glob.glob(str(pattern))]
    return measure_command("tar", "--posix", "-cf", archive, "--use-compress-program", "zstdmt", *paths)


def unpack(archive):
    """Return the cost of unpacking an archive as actions/cache/restore does."""
    return measure_command("tar", "-xf", archive, "--use-compress-program", "unzstd")


def megabytes_through(proxy, run):
    """Call a function, and return how many MB it fetched."""
    proxy.transfers.clear()
    outer_variables = os.environ.copy()
    # `proxy.env` sends downloads through the proxy, and `env_for_sole_index` hides pip's other sources.
    os.environ.update(proxy.env | env_for_sole_index(proxy.env["PIP_INDEX_URL"]))
    run()
    os.environ.clear()
    os.environ.update(outer_variables)
    return sum(transfer.size for transfer in proxy.transfers) / 1e6


def run_step(*arguments):
    """Run a Python step of a job action as the runner does, and return its outputs."""
    Path("output").write_text("")
    measure_command(*PYTHON, ROOT / "scripts/action.py", *arguments)
    outputs = {}
    lines = iter(Path("output").read_text().splitlines())
    for line in lines:
        name, delimiter = line.split("<<")
        outputs[name] = "\n".join(iter(lines.__next__, delimiter))
    return outputs


def run_job(action, inputs, keys_by_kind):
    """Run a job with an empty cache, restoring and saving the archives of `keys_by_kind`. Return its outputs.

    A kind says what an entry holds, such as a toolkit. The entry's cache key serves here as its archive's file name.
    """
    shutil.rmtree(CACHE, ignore_errors=True)
    os.environ["CUWHEEL_ACTION_INPUTS"] = json.dumps({"name": "cuwheel", **inputs})
    prepared = run_step("prepare", action)
    steps = {"prepare": {"outputs": prepared}}
    for kind, key in keys_by_kind.items():
        unpack(key)
        steps[f"restore-{kind}"] = {"outputs": {"cache-matched-key": key}}
    os.environ["CUWHEEL_ACTION_STEPS"] = json.dumps(steps)
    outputs = run_step(action)
    for name, key in outputs.items():
        if name.startswith("save-"):
            kind = name.removeprefix("save-")
            pack(key, prepared[f"{kind}-path"].splitlines())
            keys_by_kind[kind] = key
    return outputs


def measure_job(proxy, action, inputs):
    """Print a row with what a job fetches the first time and the second, and what it restores. Return its outputs."""
    keys_by_kind = {}
    outputs = {}

    def run():
        outputs.update(run_job(action, inputs, keys_by_kind))

    first = megabytes_through(proxy, run)
    second = megabytes_through(proxy, run)
    by_uv = sum(transfer.size for transfer in proxy.transfers if transfer.client == "uv") / 1e6
    restored = ", ".join(f"{kind} {os.path.getsize(key) / 1e6:.1f}" for kind, key in keys_by_kind.items())
    print_table_row(action.removeprefix("jobs/"), f"{first:.0f}", f"{second:.0f}", f"{by_uv:.0f}", restored)
    return outputs


def compare_jobs(proxy):
    """Print the table of jobs."""
    shutil.copytree(ROOT / "examples/gemm", "gemm")
    Path("matrix.yml").write_text(MATRIX)
    os.environ.update(RUNNER_ENVIRONMENT="github-hosted", GITHUB_EVENT_NAME="schedule", RUNNER_TEMP=os.getcwd())
    os.environ.update(GITHUB_OUTPUT="output", CUWHEEL_TEST_COMMAND="python -c 'import gemm'")  # its tests need a GPU
    print_table_head("job", "MB fetched, first run", "later", "of which by uv", "MB restored")
    plan = measure_job(proxy, "jobs/plan", {"file": "matrix.yml"})
    # The plan has a GitHub matrix of build jobs, and one of test (`smoke`) jobs.
    for action, matrix in (("jobs/build", "build"), ("jobs/test", "smoke")):
        (job,) = json.loads(plan[matrix])["include"]
        measure_job(proxy, action, {"job": json.dumps(job)})
    measure_job(proxy, "jobs/status", {})


def measure_entry(proxy, name, patterns, command):
    """Print a row for an entry, which `command` fetches."""
    patterns = [CACHE / pattern for pattern in patterns]

    def on_fresh_runner(measure):
        shutil.rmtree(CACHE, ignore_errors=True)
        return measure()

    def fetch():
        return on_fresh_runner(lambda: measure_command(*command))

    def restore():
        return on_fresh_runner(lambda: unpack("entry") + measure_command(*command))

    fetched = megabytes_through(proxy, fetch)
    saving = pack("entry", patterns)
    fetching, restoring = median_costs_in_turns([fetch, restore], ROUNDS)
    sizes = [f"{megabytes:.0f}" for megabytes in (fetched, os.path.getsize("entry") / 1e6)]
    times = [f"{cost.wall:.1f}" for cost in (fetching, restoring, saving)]
    print_table_row(name, *sizes, *times, f"{fetching.wall / restoring.wall:.1f}x")


def compare_entries(proxy):
    """Print the table of entries. A restore is followed by the same command, which then only verifies."""
    print_table_head("entry", "MB fetched", "MB in the entry", "fetch s", "restore s", "save s", "speed")
    for name, groups in (("plan", ["core"]), ("a build", ["core", "lief", "ziglang"])):
        code = f"import sys; sys.path[:0] = [sys.argv[1]]; import launcher; launcher.ensure_environment({groups})"
        measure_entry(proxy, f"packages for {name}", ["environments"], (*PYTHON, "-c", code, ROOT / "scripts"))
    for cuda, components in (("12.8", "nvcc"), ("13.0", "nvcc"), ("12.8", "cublas")):
        command = (sys.executable, "-m", "cuwheel", "toolkit", "install", cuda, "--components", components)
        measure_entry(proxy, f"CUDA {cuda}, {components}", TOOLKIT, command)


def main(names):
    """Print the tables that are named, or both."""
    tables = {"jobs": compare_jobs, "entries": compare_entries}
    proxy = RegistryProxy(serve)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(CUWHEEL_CACHE_DIR=str(CACHE.absolute()), PIP_NO_CACHE_DIR="1")
        # Hide pip's sources other than the index behind the proxy.
        os.environ.update(env_for_sole_index(proxy.index))
        # Neither NVIDIA's server nor PyTorch's is measured.
        os.environ.update(CUWHEEL_MIRROR=folder, CUWHEEL_TORCH_INDEX_URL=folder)
        for name in names or tables:
            tables[name](proxy)


if __name__ == "__main__":
    main(sys.argv[1:])
