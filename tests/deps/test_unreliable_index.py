"""Run the commands against an index that misbehaves at random, and then against the same index in good health.

A run that meets faults may give up, with exit code 3. If it does give a verdict, that must be the verdict of a healthy
index. And whatever it left in the cache, the next healthy run must give the answer of an empty cache.

Each of the wheels is broken, or good, only with the versions that an installer really picks. So a run that takes
another version, or overlooks a file, gets it wrong. The wheels are padded beyond one range request.

One kind of fault is left out, because it is a valid answer: a page that says 404 more than once, or that is well-formed
and lacks some files.

`check` judges a wheel by its files, `patch` mends it, and `smoke` really imports it. `sweep` checks it, and compares
with the last sweep's state to find the "culprit", the release that broke it. The wheel `good` works with every cuBLAS
that it allows, `broken` fails with the newest, and `loose` fails with the oldest. `links` is the folder that is served.

`--no-lowest` and `--no-old-cuda` leave out smoke's trials with the oldest dependencies, and beside an older CUDA.

In a sweep's report on a wheel, `cured` lists the earlier problems that are gone, and `unknown` says why it could not be
judged. `redist` is the source of toolkits that NVIDIA's archives are, here served from the folder `mirror`.

Among the fixtures, `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback.
"""

import json
import random
import shutil
import threading
import zipfile
from pathlib import Path

import pytest

from tests.support import mirrors, samples
from tests.support.kit import compile_extension, write_demo_wheel, write_wheel
from tests.support.unreliable_index import FILE_FAULTS, PAGE_FAULTS, unreliable_index_of

pytestmark = pytest.mark.usefixtures("only_loopback")
PADDING = random.Random(0).randbytes(70_000)
FAULTY_RUNS = 2
COMMANDS = {
    "check good": ("check", "good"),
    "check broken": ("check", "broken"),
    "check loose": ("check", "loose"),
    "patch": ("patch", "loose", "--dry-run"),
    "smoke good": ("smoke", "good", "--no-old-cuda", "--no-lowest"),
    "smoke broken": ("smoke", "broken", "--no-old-cuda", "--no-lowest"),
    "smoke loose": ("smoke", "loose", "--no-old-cuda"),
    "sweep": ("sweep", "good", "broken", "--state", "state.json"),
    "toolkit from wheels": ("toolkit", "install", "13.0", "--source", "pypi"),
    "toolkit from archives": ("toolkit", "install", "12.6", "--source", "redist"),
}


def publish_cublas(links, version, *functions, requires=()):
    files = {samples.CUBLAS_MEMBER: samples.fake_cublas(*functions), "nvidia/cublas/padding": PADDING}
    write_wheel(links, "nvidia-cublas-cu12", version, files, requires, method=zipfile.ZIP_STORED)


def publish_user(links, name, function, bound):
    """Publish a wheel that calls this function of cuBLAS, and requires cuBLAS with this bound."""
    binary = compile_extension(
        function, links=[samples.fake_cublas("cublasOld", "cublasNew")], rpath=samples.RPATH_TO_CUBLAS
    )
    write_demo_wheel(
        links, binary, ["helper", f"nvidia-cublas-cu12{bound}"], "import helper\nfrom . import _core", name=name
    )


def publish_toolkit_wheels(links):
    """Publish NVIDIA's metapackage `cuda-toolkit`, and a tiny wheel for each of the compiler's three parts."""
    for release in ("13.0.0", "13.0.1"):
        components = {"nvcc": "nvidia-cuda-nvcc", "cudart": "nvidia-cuda-runtime", "cccl": "nvidia-cuda-cccl"}
        requires = [f'{name}=={release}; extra == "{extra}"' for extra, name in components.items()]
        write_wheel(links, "cuda-toolkit", release, requires=requires, extras=list(components), tag="py3-none-any")
        for extra, name in components.items():
            member = {"nvcc": "bin/nvcc", "cudart": "include/cuda_runtime.h", "cccl": "include/thrust/version.h"}[extra]
            write_wheel(
                links,
                name,
                release,
                {f"nvidia/cu13/{member}": mirrors.FAKE_NVCC.format("13.0"), f"nvidia/cu13/{extra}": PADDING},
            )


@pytest.fixture(scope="module")
def before_the_break(tmp_path_factory):
    """Return a folder with all the packages but cuBLAS 12.8 and 12.9, which drop `cublasOld`."""
    links = tmp_path_factory.mktemp("published")
    publish_cublas(links, "12.1.0.26", "cublasOld")
    publish_cublas(links, "12.6.0.22", "cublasOld", "cublasNew")
    write_wheel(links, "helper", "1.0", {"helper.py": ""})
    write_wheel(links, "helper", "2.0", {"helper.py": "import leaf"}, ["leaf"])
    write_wheel(links, "leaf", "1.0", {"leaf.py": ""})
    publish_user(links, "good", "cublasNew", ">=12.6")
    publish_user(links, "broken", "cublasOld", ">=12.1")
    publish_user(links, "loose", "cublasNew", ">=12.1")
    publish_toolkit_wheels(links)
    mirrors.publish_small_toolkit(links / "mirror")
    return links


@pytest.fixture(scope="module")
def expected():
    """Return a memo of each command's verdict with a healthy index and an empty cache."""
    return {}


def verdict_of(ran):
    """Return what a run says of the wheels or the toolkit, without what may differ from one run to the next."""
    report = ran.json
    verdict = {"code": ran.code}
    for result in report.get("wheels", ()):
        findings = [(found["severity"], found["rule"], found["fix"]) for found in result["findings"]]
        verdict[Path(result["path"]).name] = (sorted(findings), result.get("dependencies"), result.get("edits"))
    for entry in report.get("sweep") or ():
        problems = [(problem["key"], problem["culprit"]) for problem in entry["problems"]]
        verdict[entry["subject"]] = (problems, entry["cured"], entry["unknown"], entry["dependencies"])
    if report.get("toolkit"):
        verdict["toolkit"] = Path(report["toolkit"]["root"]).name  # it has a hash of all the parts
    return verdict


def misbehave(index, seed, share):
    """Make an index answer a share of its requests wrongly, with a few kinds of fault."""
    lock = threading.Lock()
    rng = random.Random(seed)
    kinds = rng.sample(FILE_FAULTS, rng.choice([1, 2, 5]))
    # Only the requests whose path has this text go wrong.
    victim = rng.choice(["", "", "/simple/", "/files/", "cublas", "helper"])
    stalls_left = 1  # each takes a second
    pages_denied = set()

    def choose_fault(request):
        nonlocal stalls_left
        with lock:
            fault = rng.choice(kinds)
            if victim not in request.path or rng.random() >= share:
                return None
            # A repeated 404 would be a valid answer, so each page gives one at most.
            if fault == 404 and (request.is_for_page or request.path.endswith(".json")):
                is_first = request.path.startswith("/simple/") and request.path not in pages_denied
                pages_denied.add(request.path)
                return fault if is_first else None
            if fault == "stalled":
                stalls_left -= 1
                return fault if stalls_left >= 0 else "dropped"
            return fault if fault in PAGE_FAULTS or not request.is_for_page else None

    index.choose_fault = staticmethod(choose_fault)
    index.choose_other = staticmethod(rng.choice)  # picks the wrong page or file to send, or the byte to damage


def assert_nothing_is_misjudged(ran, truth):
    """Assert that a run which gave up says nothing that a healthy run does not."""
    for name, wheel_verdict in verdict_of(ran).items():
        if name.endswith(".whl"):
            assert {found[:2] for found in wheel_verdict[0]} <= {found[:2] for found in truth[name][0]}
        elif name.endswith(")"):  # a sweep's name for a wheel, such as `good (py3, linux-x86_64)`
            problems, cured, _unknown, _dependencies = wheel_verdict
            assert cured == []
            assert set(problems) <= {*truth[name][0], *((key, "") for key, _ in truth[name][0])}


# Each is a command and a random seed.
FAST_CASES = [("check loose", 1), ("smoke broken", 3), ("sweep", 4), ("toolkit from wheels", 5)]
SLOW_CASES = [pytest.param(name, seed, marks=pytest.mark.slow) for seed in range(100, 125) for name in COMMANDS]


@pytest.mark.parametrize(("name", "seed"), [*FAST_CASES, *SLOW_CASES])
def test_faults_change_no_verdict(cuwheel, serve, links, before_the_break, expected, monkeypatch, name, seed):
    rng = random.Random(f"{name} {seed}")
    shutil.copytree(before_the_break, links, dirs_exist_ok=True)
    index = unreliable_index_of(links)
    host = serve(index)
    monkeypatch.setenv("CUWHEEL_INDEX_URL", f"http://{host}/simple")
    monkeypatch.setenv("CUWHEEL_MIRROR", f"http://{host}/tree/mirror")
    state = Path("state.json")
    if name == "sweep":
        assert cuwheel(*COMMANDS[name], "--cache-dir", "earlier").code == 0
    publish_cublas(links, "12.8.3.14", "cublasNew")
    publish_cublas(links, "12.9.0.13", "cublasNew", requires=["leaf"])
    if name not in expected:
        history = state.read_bytes() if state.exists() else b""
        expected[name] = verdict_of(cuwheel(*COMMANDS[name], "--cache-dir", "empty"))
        state.write_bytes(history)
    truth = expected[name]
    assert truth["code"] == (1 if name.endswith(("broken", "loose", "sweep")) else 0), truth
    index.cache_headers = rng.random() < 0.5  # whether its replies say that they may be cached
    index.hashes = rng.random() < 0.75 or name.startswith("toolkit")

    for _ in range(FAULTY_RUNS):
        misbehave(index, rng.random(), share=rng.choice([0.1, 0.3, 0.6, 1.0]))
        with monkeypatch.context() as impatient:
            impatient.setenv("UV_HTTP_TIMEOUT", "1")
            ran = cuwheel(*COMMANDS[name])
        gave_up = ran.code == 3 or "cut short" in json.dumps(ran.json.get("sweep"))  # a sweep says so of its search
        if gave_up:
            assert_nothing_is_misjudged(ran, truth)
        else:
            assert verdict_of(ran) == truth, ran.err
    index.choose_fault = staticmethod(lambda _: None)
    healthy = cuwheel(*COMMANDS[name])

    assert verdict_of(healthy) == truth, healthy.err
