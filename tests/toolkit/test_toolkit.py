"""Choosing, fetching, locking and pruning toolkits, with small ones from loopback mirrors."""

import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from cuwheel.catalog import components
from cuwheel.storage.files import locked
from cuwheel.toolkit import manifest
from tests.support import mirrors
from tests.support.kit import ROOT, sh, unpack, wheel

PADDING = random.Random(0).randbytes(3 << 20)
FOR_LINUX = ["--platform", "linux_x86_64"] * (sys.platform == "win32")  # as the mirrors' toolkits are
CUBLAS = {
    "libcublas": ("12.6.4.1", {"include/cublas_v2.h": "", "lib/libcublas.so.12": "", "lib/libcublas_static.a": ""})
}


@pytest.fixture
def mirror(tmp_path):
    return mirrors.small(tmp_path / "mirror", padding=PADDING, **CUBLAS)


@pytest.fixture
def toolkit_of(cuwheel, tmp_path):
    def run(action, *arguments, mirror=tmp_path / "mirror", source="redist", cache="cache"):
        return cuwheel(
            "toolkit",
            action,
            *FOR_LINUX,
            *arguments,
            "--source",
            source,
            "--mirror",
            mirror,
            "--cache-dir",
            tmp_path / cache,
        )

    return run


@pytest.fixture
def served(serve, mirror):
    """The mirror's address, and the requests that it gets."""

    def start(mischief=lambda request: False, listing=True):
        requests = []
        return f"http://{serve(mirrors.handler(mirror, requests, mischief, listing))}", requests

    return start


def root_of(ran):
    assert ran.code == 0, ran.err
    return Path(ran.json["toolkit"]["root"])


def tree(root):
    return {
        str(path.relative_to(root)): os.readlink(path)
        if path.is_symlink()
        else (path.stat().st_mode, path.read_bytes())
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def assert_clean_failure(ran, code, said, tmp_path):
    assert (ran.code, ran.err.count("cuwheel: error:"), said in ran.err) == (code, 1, True), ran.err
    assert list(tmp_path.glob("cache/toolkits/x86_64/*/")) == []


@pytest.mark.parametrize(
    ("name", "spellings"),
    {
        "cublas": "cublas libcublas-dev cublas_dev cuBLAS libcublas cublas_12.6 libcublas-dev-12-6 nvidia-cublas-cu12",
        "cudart": "cudart-dev cuda_cudart nvidia-cuda-runtime cuda-cudart-static_linux-64 driver-dev",
        "cccl": "thrust cuda_cccl cccl libcudacxx cuda-cccl_linux-aarch64",
        "nvcc": "nvcc cuda-nvcc-impl cuda-nvcc-tools compiler",
        "nvml": "nvml_dev cuda_nvml_dev nvidia-nvml-dev",
        "cudnn": "cudnn libcudnn9-dev-cuda-12 nvidia-cudnn-cu13",
        "cusparselt": "libcusparse_lt cusparselt",
        "profiler": "cuda_profiler_api profiler",
        "cublas-static": "libcublas-static",
    }.items(),
)
def test_every_spelling_names_one_component(name, spellings):
    assert set(map(components.canonical, spellings.split())) == {name}


@pytest.fixture
def manifests():
    """NVIDIA's own, which are no part of the repository, so a checkout on GitHub has none."""
    if not (folder := ROOT.parent / "shared/redist").is_dir():
        pytest.skip("NVIDIA's manifests are not in ../shared")
    return folder


def test_all_of_nvidias_manifests_are_read(manifests):
    paths = sorted(manifests.glob("*/redistrib_*.json"))
    for path in paths:
        entries = manifest.read(path.read_bytes(), path.name)
        assert len(entries) == path.read_text().count('"relative_path"'), path
        assert all(len(entry.sha256) == 64 and entry.size for entry in entries), path
        names = {components.canonical(entry.package) for entry in entries if entry.platform == "linux-x86_64"}
        assert len(names) == len({entry.package for entry in entries if entry.platform == "linux-x86_64"}), path
        assert names >= ({"nvcc", "cudart", "cccl", "cublas"} if path.parent.name == "cuda" else {path.parent.name})
    assert len(paths) == 43


def test_real_manifests_lock_only_what_is_needed_for_each_platform(toolkit_of, manifests, tmp_path):
    folder = manifests / "cuda"
    platforms = "linux_x86_64,linux_aarch64,win_amd64"
    for version, expected in {
        "11.8": "cuda_cccl cuda_cudart cuda_nvcc cudnn libcusparse",
        "13": "cuda_cccl cuda_crt cuda_cudart cuda_nvcc cudnn libcusparse libnvjitlink libnvvm",
    }.items():
        ran = toolkit_of("lock", version, "--components", "cusparse,cudnn", "--platform", platforms, mirror=folder)
        assert ran.code == 0, ran.err
        locked_for = json.loads((tmp_path / "cuwheel-toolkit.lock").read_text())["platforms"]
        for platform, name in {"linux-x86_64": "linux-x86_64", "linux-aarch64": "linux-sbsa"}.items():
            files = locked_for[platform]["files"]
            assert " ".join(file["package"] for file in files) == expected
            assert all(f"/{name}/" in file["file"] for file in files)
            assert f"_cuda{version[:2]}-" in next(file["file"] for file in files if file["package"] == "cudnn")
        assert all(file["file"].endswith(".zip") for file in locked_for["windows-x86_64"]["files"])


def test_versions_are_matched_by_their_leading_numbers(toolkit_of, mirror):
    for release in ("11.7.1", "12.6.1", "12.10.0", "12.9.1", "14.0.0"):
        mirrors.small(mirror, release, padding=PADDING * release.startswith("12.6"))
    got = {
        asked: root_of(toolkit_of("install", asked)).name.partition("-")[0]
        for asked in ("12.6", "12.6.1", "12", "latest")
    }
    assert got == {"12.6": "12.6.3", "12.6.1": "12.6.1", "12": "12.10.0", "latest": "14.0.0"}
    listed = toolkit_of("list", "12").json["available"]
    assert [(one["version"], bool(one["installed"])) for one in listed] == [
        ("12.10.0", True),
        ("12.9.1", False),
        ("12.6.3", True),
        ("12.6.1", True),
    ]
    assert "it has 12.6.1, 12.6.3" in toolkit_of("install", "12.6.2").err


def test_only_what_is_asked_for_is_fetched_and_nothing_twice(toolkit_of, served):
    address, requests = served()
    plain = root_of(toolkit_of("install", "12.6", mirror=address))
    assert (len([name for name, _ in requests if "archive" in name]), (plain / "lib/libcublas.so").exists()) == (
        3,
        False,
    )
    requests.clear()
    more = root_of(toolkit_of("install", "12.6", "--components", "libcublas-static", mirror=address))
    assert [name.partition("-")[0] for name, _ in requests if "archive" in name] == ["libcublas"]
    assert (os.readlink(more / "lib64"), os.readlink(more / "lib/libcublas.so")) == ("lib", "libcublas.so.12")
    requests.clear()
    assert (root_of(toolkit_of("install", "12.6", "--components", "cublas", mirror=address)), requests) == (more, [])


def test_no_python_needs_to_be_on_the_path(toolkit_of, served, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    root_of(toolkit_of("install", "12.6", mirror=served()[0]))


def test_a_server_that_lists_nothing_is_asked_by_name(toolkit_of, served):
    assert toolkit_of("install", "12.6", mirror=served(listing=False)[0]).json["toolkit"]["version"] == "12.6.3"


def test_an_add_on_comes_for_the_toolkits_major(toolkit_of, mirror):
    for version, major in (("9.8.0", 12), ("9.14.0", 12), ("9.14.0", 13), ("9.20.0", 13)):
        package = {"cudnn": (f"{version}.1", {"include/cudnn.h": f"{version} {major}"})}
        mirrors.publish(mirror / "cudnn", version, package, variant=f"cuda{major}")
    for spelling, header in {"cudnn": "9.14.0 12", "cudnn=9.8": "9.8.0 12"}.items():
        assert (
            root_of(toolkit_of("install", "12.6", "--components", spelling)) / "include/cudnn.h"
        ).read_text() == header


def is_cudart(request):
    return "cuda_cudart-" in request.path


@pytest.mark.portable
def test_a_wrong_hash_is_never_installed(toolkit_of, served, mirror, tmp_path):
    (archive,) = mirror.glob("cuda_cudart/*/*")
    archive.write_bytes(archive.read_bytes()[:-1] + b"x")
    for place in (served()[0], mirror):
        assert_clean_failure(toolkit_of("install", "12.6", mirror=place), 3, f"{archive.name} has SHA-256", tmp_path)


def test_an_archive_that_a_folder_lacks(toolkit_of, mirror, tmp_path):
    next(mirror.glob("cuda_cccl/*/*")).unlink()
    assert_clean_failure(toolkit_of("install", "12.6"), 3, "archive.tar.xz: No such file", tmp_path)


def test_a_dropped_connection_is_resumed(toolkit_of, served):
    address, requests = served(lambda request: is_cudart(request) and request.send_file(most=500_000))
    assert (root_of(toolkit_of("install", "12.6", mirror=address)) / "lib/libcudart.so.12").read_bytes() == PADDING
    spans = [span for name, span in requests if "cudart" in name]
    assert spans == [None, *(f"bytes={500_000 * number}-" for number in range(1, 7))]


def test_a_server_that_ignores_ranges_is_read_from_the_start(toolkit_of, served, mirror):
    content, cuts = next(mirror.glob("cuda_cudart/*/*")).read_bytes(), [None, 2_000_000]
    address, _ = served(lambda request: is_cudart(request) and request.answer(200, content, most=cuts.pop()))
    assert (root_of(toolkit_of("install", "12.6", mirror=address)) / "lib/libcudart.so").read_bytes() == PADDING


@pytest.mark.parametrize("status", [404, 429, 200])
def test_a_lasting_failure_is_one_clear_error(toolkit_of, served, tmp_path, status):
    answer = (200, PADDING, None, 0) if status == 200 else (status, b"", {"Retry-After": 0})
    address, _ = served(lambda request: is_cudart(request) and request.answer(*answer))
    said = "the connection was dropped" if status == 200 else f"the server answered {status}"
    assert_clean_failure(toolkit_of("install", "12.6", mirror=address), 3, f"archive.tar.xz: {said}", tmp_path)


def test_a_busy_server_is_asked_again_when_it_says(toolkit_of, served):
    times = []

    def busy_once(request):
        times.extend([time.monotonic()] * is_cudart(request))
        return is_cudart(request) and len(times) == 1 and request.answer(429, b"", {"Retry-After": 1})

    root_of(toolkit_of("install", "12.6", mirror=served(busy_once)[0]))
    assert times[1] - times[0] >= 1


def command(address, tmp_path):
    flags = ("--source", "redist", "--mirror", address, "--cache-dir", tmp_path / "cache")
    return [sys.executable, "-m", "cuwheel", "toolkit", "install", "12.6", *flags, *FOR_LINUX]


@pytest.mark.portable
def test_several_installs_at_once_fetch_each_file_once(served, tmp_path):
    address, requests = served(lambda request: time.sleep(0.5 * is_cudart(request)))
    env = os.environ | {"PYTHONPATH": str(ROOT / "scripts")}
    count = 3 if sys.platform == "win32" else 8  # a Python starts slowly under Wine
    jobs = [
        subprocess.Popen(command(address, tmp_path), stdout=subprocess.PIPE, text=True, env=env) for _ in range(count)
    ]
    (root,) = {job.communicate()[0].splitlines()[-1] for job in jobs}
    assert ([job.returncode for job in jobs], Path(root, "lib/libcudart.so").read_bytes()) == ([0] * count, PADDING)
    assert len([name for name, _ in requests if "archive" in name]) == 3


@pytest.mark.portable
def test_a_killed_install_leaves_no_toolkit_and_the_next_carries_on(toolkit_of, served, tmp_path):
    killed = threading.Event()

    def stall(request):
        return is_cudart(request) and not killed.is_set() and request.send_file(most=2 << 20) and killed.wait(60)

    address, requests = served(stall)
    job = subprocess.Popen(command(address, tmp_path), env=os.environ | {"PYTHONPATH": str(ROOT / "scripts")})
    while job.poll() is None and not any(p.stat().st_size >= 2 << 20 for p in tmp_path.glob("cache/*/*/*.download")):
        time.sleep(0.02)
    job.kill()
    job.wait()
    killed.set()
    assert list(tmp_path.glob("cache/toolkits/x86_64/*/")) == []
    root = root_of(toolkit_of("install", "12.6", mirror=address))
    assert [span for name, span in requests if "cudart" in name] == [None, f"bytes={2 << 20}-"]
    assert tree(root) == tree(root_of(toolkit_of("install", "12.6", cache="other")))


def test_what_a_kill_left_half_unpacked_is_not_used(toolkit_of, tmp_path, mirror):
    good = root_of(toolkit_of("install", "12.6", cache="other"))
    for name in (f"x86_64-{good.name}", *json.loads((good / "cuwheel-toolkit.json").read_text())["parts"]):
        (tmp_path / "cache/toolkits/partial" / name).mkdir(parents=True)
        (tmp_path / "cache/toolkits/partial" / name / "half").touch()
        (tmp_path / "cache/toolkits/partial" / f"{name}.download").write_text("not its start")
    assert tree(root_of(toolkit_of("install", "12.6"))) == tree(good)


def test_free_space_is_checked_first(toolkit_of, served, tmp_path, monkeypatch):
    address, requests = served()
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=5_000_000))
    assert_clean_failure(toolkit_of("install", "12.6", mirror=address), 3, "needs about 13 MB", tmp_path)
    assert not [name for name, _ in requests if "archive" in name]


@pytest.mark.parametrize(
    "members",
    [{"../../../../escaped": "x"}, {"{}/escaped": "x"}, {"lib/up": ("->", "../../..")}, {"lib/root": ("->", "/etc")}],
    ids=["dots", "absolute", "link", "absolute link"],
)
@pytest.mark.portable
def test_an_archive_cannot_reach_outside_its_folder(toolkit_of, tmp_path, members):
    members = {name.format(tmp_path): content for name, content in members.items()}
    mirrors.small(tmp_path / "mirror", cuda_cccl=("12.6.1", members))
    assert_clean_failure(toolkit_of("install", "12.6"), 3, "leads outside its folder", tmp_path)
    assert list(tmp_path.rglob("escaped")) == []


@pytest.mark.portable
def test_links_cannot_be_chained_to_escape_and_no_driver_is_loadable(toolkit_of, tmp_path):
    members = {"a/b/up": ("->", "../../bin"), "a/b/up/out": ("->", "../../../include"), "lib/libcuda.so.1": "stub"}
    mirrors.small(tmp_path / "mirror", cuda_cccl=("12.6.1", members))
    root = root_of(toolkit_of("install", "12.6"))
    assert all(path.resolve().is_relative_to(root) for path in root.rglob("*"))
    assert {path.relative_to(root).parts[1:] for path in root.rglob("libcuda.so*")} == {("stubs", "libcuda.so")}


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: "<html>", "is not a manifest"),
        (lambda text: text.replace('"cuda_nvcc/', '"../'), "leads outside the mirror"),
        (lambda text: text.replace("sha256", "md5"), "gives no SHA-256"),
    ],
)
def test_a_bad_manifest(toolkit_of, mirror, tmp_path, edit, said):
    path = mirror / "redistrib_12.6.3.json"
    path.write_text(edit(path.read_text()))
    assert_clean_failure(toolkit_of("install", "12.6"), 3, said, tmp_path)


def test_a_lock_gives_an_identical_tree_whatever_the_source_has_since(toolkit_of, served, mirror, tmp_path):
    address, _ = served()
    first = root_of(toolkit_of("install", "12", "--components", "cublas", mirror=address))
    assert toolkit_of("lock", "12", "--components", "cublas", mirror=address).json["lock"] == "cuwheel-toolkit.lock"
    text = (tmp_path / "cuwheel-toolkit.lock").read_text()
    assert ("://" in text, str(tmp_path) in text) == (False, False)
    mirrors.small(mirror, "12.9.0")
    (mirror / "redistrib_12.6.3.json").unlink()
    assert tree(root_of(toolkit_of("install", "--lock", "cuwheel-toolkit.lock", cache="other"))) == tree(first)
    for flags, said in {("13",): "locks CUDA 12.6.3", ("--components", "cufft"): "does not have cufft"}.items():
        assert said in toolkit_of("install", "--lock", "cuwheel-toolkit.lock", *flags).err
    mirrors.small(mirror, padding=b"changed")
    assert "has SHA-256" in toolkit_of("install", "--lock", "cuwheel-toolkit.lock", cache="third").err


@pytest.mark.parametrize(
    "text", ["", "[]", '{"schema": 1, "platforms": {"linux-x86_64": {"version": "../x", "files": []}}}']
)
def test_a_file_that_is_no_lock_is_neither_used_nor_overwritten(toolkit_of, mirror, tmp_path, text):
    (tmp_path / "x.lock").write_text(text)
    for action in ("install", "lock"):
        assert_clean_failure(toolkit_of(action, "12.6", "--lock", "x.lock"), 2, "x.lock is not a lock", tmp_path)
    assert (tmp_path / "x.lock").read_text() == text


def pip_environment(folder, **versions):
    files = {
        "nvcc": ("nvidia-cuda-nvcc", {"bin/nvcc": mirrors.NVCC.format("13.0")}),
        "nvvm": ("nvidia-nvvm", {"nvvm/bin/cicc": ""}),
        "cudart": ("nvidia-cuda-runtime", {"include/cuda_runtime.h": ""}),
        "cccl": ("nvidia-cuda-cccl", {"include/cccl/x": ""}),
    }
    for name, (package, members) in files.items():
        paths = {f"nvidia/cu13/{member}": text for member, text in members.items()}
        unpack(
            folder / "lib/python3.12/site-packages",
            wheel(folder / "wheels", package, versions.get(name, "13.0.88"), paths),
        )
    return folder


def test_the_local_source_takes_a_toolkit_an_environment_or_archives(toolkit_of, mirror, tmp_path):
    installed = shutil.copytree(root_of(toolkit_of("install", "12.6", "--components", "cublas")), "cuda", symlinks=True)
    Path(installed, "nvvm").mkdir()
    environment = pip_environment(tmp_path / "venv")
    for place, version in (
        (installed, "12.6"),
        (mirror, "12.6"),
        (environment, "13.0"),
        (environment / "wheels", "13"),
    ):
        ran = toolkit_of("install", version, "--local", place, source="local", mirror="", cache="local")
        root = root_of(ran)
        assert (ran.json["toolkit"]["source"], list(root.glob("*/*cublas*"))) == ("local", [])
        assert f"release {version}" in sh(root / "bin/nvcc", "--version")
        assert all((root / name).exists() for name in ("include/cuda_runtime.h", "lib64/stubs/libcuda.so"))


def test_a_list_of_sources_composes_and_refuses_what_cannot_work(toolkit_of, mirror, tmp_path):
    mirrors.small(mirror, "13.0.2", libcufft=("12.0.0.61", {"include/cufft.h": ""}))
    flags = ("--components", "cufft", "--local")
    elsewhere = {"source": "local,redist", "mirror": mirror.as_uri()}
    ran = toolkit_of("install", "13.0", *flags, pip_environment(tmp_path / "good"), **elsewhere)
    assert (ran.json["toolkit"]["source"], (root_of(ran) / "include/cufft.h").exists()) == ("local,redist", True)
    ran = toolkit_of("install", "13.0", *flags, pip_environment(tmp_path / "bad", nvvm="13.5.37"), **elsewhere)
    assert (ran.code, "nvvm 13.5.37 from local cannot work with nvcc 13.0.88 from local" in ran.err) == (2, True)
    ran = toolkit_of("install", "13.0", "--components", "cublas", "--local", "good", "--local", mirror, source="local")
    assert (ran.code, "there is no CUDA 13.0 with cublas" in ran.err) == (2, True)


def test_prune_removes_the_least_recently_used_and_spares_a_running_build(cuwheel, toolkit_of, mirror, tmp_path):
    roots = {}
    for age, release in enumerate(("12.1.0", "12.2.0", "12.4.0")):
        mirrors.small(mirror, release, padding=PADDING + release.encode())
        roots[release] = root_of(toolkit_of("install", release))
        for path in (roots[release], Path(f"{roots[release]}.used")):
            os.utime(path, (1000 + age, 1000 + age))
    toolkit_of("install", "12.1.0")

    def prune(*flags):
        return cuwheel("toolkit", "prune", *flags, "--cache-dir", tmp_path / "cache").json["removed"]

    assert (prune("--max-size", "7M", "--dry-run"), roots["12.2.0"].exists()) == ([str(roots["12.2.0"])], True)
    assert prune("--max-size", "7M") == [str(roots["12.2.0"])]
    assert int(sh("du", "-sb", tmp_path / "cache/toolkits").split()[0]) < 7e6
    with locked(Path(f"{roots['12.4.0']}.lock"), shared=True):
        assert prune("--max-size", "0") == [str(roots["12.1.0"])]
    assert (roots["12.4.0"] / "lib/libcudart.so").read_bytes().endswith(b"12.4.0")


def test_env_is_safe_to_evaluate(toolkit_of, mirror):
    cache = "it's $(touch hacked) `here`"
    lines = toolkit_of("env", "12.6", "--format", "text", cache=cache).out
    root = str(root_of(toolkit_of("install", "12.6", cache=cache)))
    script = f'{lines}\nprintf "%s\\n" "$CUDA_HOME" "$(command -v nvcc)" "${{LD_LIBRARY_PATH%%:*}}"'
    assert (sh("sh", "-c", script).splitlines(), os.path.exists("hacked")) == (
        [root, f"{root}/bin/nvcc", f"{root}/lib64"],
        False,
    )
    powershell = toolkit_of("env", "12.6", "--format", "text", "--shell", "powershell", cache=cache).out
    assert "$env:CUDA_HOME = '{}'\n".format(root.replace("'", "''")) in powershell


def test_a_toolkit_in_the_first_manifest_format_is_found_and_can_be_pruned(cuwheel, tmp_path):
    root = tmp_path / "cache/toolkits/x86_64/13.0.3-781cc3c4"
    (root / "bin").mkdir(parents=True)
    (root / "bin/nvcc").write_text("x")
    parts = dict.fromkeys(("cccl", "crt", "cudart", "nvcc", "nvvm"), "13.0.88")
    old = {"version": "13.0.3", "root": "", "source": "pypi", "components": parts}
    (root / "cuwheel-toolkit.json").write_text(json.dumps(old))
    ran = cuwheel("toolkit", "install", "13.0", "--no-index", "--cache-dir", tmp_path / "cache")
    assert ran.json["toolkit"] == old | {"root": str(root)}
    assert cuwheel("toolkit", "prune", "--max-size", "0", "--cache-dir", tmp_path / "cache").json["removed"] == [
        str(root)
    ]
