"""Let the real uv choose among the variants of PEP 825, on machines that its NVIDIA provider is told to see.

`write_labelled_wheel` writes a wheel of `demo` whose module has `BUILD`: the version and label that it was built with.

Among the fixtures, `links` is a folder of wheels for --find-links. `offline` runs a command line with an empty cache
and no package index. `serve` starts an HTTP server on loopback. `torch_grid` is a folder with wheels for several torch
and CUDA versions, and their index.

Exit code 2 means that the input is bad.
"""

import json
from pathlib import Path

import pytest

from tests.support import torches
from tests.support.kit import read_member, record_hash, run_python
from tests.support.labelled_wheels import write_labelled_wheel
from tests.support.static_sites import list_sound_wheels, read_all_files, run_installer, serve_folder


def install_on(address, *requirements, cuda_of_driver, capability):
    """Install with uv into a new folder, and return the build of `demo` that imports there."""
    target = f"target-{len(list(Path().glob('target-*')))}"
    done = run_installer(
        "uv",
        target,
        *requirements,
        *("--index-url", f"{address}/simple", "--preview-features", "wheel-variants"),
        NV_VARIANT_PROVIDER_FORCE_CUDA_DRIVER_VERSION=cuda_of_driver,
        NV_VARIANT_PROVIDER_FORCE_SM_ARCH=capability,
    )
    assert done.returncode == 0, done.stderr
    return import_build(target)


def import_build(target):
    done = run_python("import demo; print(demo.BUILD)", target)
    return done.stdout.strip() or done.stderr


@pytest.fixture
def site(offline, serve):
    """Index builds for three CUDA majors and the CPU, with variants, and return the address."""
    write_labelled_wheel("dist", "1.0")
    write_labelled_wheel("dist", "1.0+cu118", cuda="11.8", targets="sm_60 sm_70 sm_80")
    write_labelled_wheel("dist", "1.0+cu126", cuda="12.6", targets="sm_70 sm_80 sm_90 compute_90")
    write_labelled_wheel("dist", "1.0+cu130", cuda="13.0", targets="sm_80 sm_90 sm_120")
    assert offline("index", "dist", "-o", "site", "--variants").code == 0
    return serve_folder(serve, "site")


def test_uv_takes_the_variant_for_each_machine_and_pip_still_installs(site):
    expected = {
        ("13.0", "9.0"): "1.0+cu130",
        ("12.2", "8.9"): "1.0+cu126",  # an older driver of its major will do
        ("13.0", "7.5"): "1.0+cu126",  # the newest has no code for this GPU
        ("13.0", "10.0"): "1.0+cu126",  # by PTX
        ("11.4", "8.6"): "1.0+cu118",
        ("12.8", "6.1"): "1.0+cu118",
        ("12.8", "5.2"): "1.0",  # none has code for this GPU
    }

    chosen = {key: install_on(site, "demo", cuda_of_driver=key[0], capability=key[1]) for key in expected}
    run_installer("pip", "plain", "demo", "--index-url", f"{site}/simple")
    run_installer("pip", "labelled", "demo", "--index-url", f"{site}/cu126")
    run_installer("uv", "no-preview", "demo", "--index-url", f"{site}/simple")

    assert chosen == expected
    assert list(map(import_build, ("plain", "labelled", "no-preview"))) == ["1.0", "1.0+cu126", "1.0"]


def test_uv_takes_the_newest_torch_that_has_a_variant_for_the_machine(offline, serve, links, torch_grid, tmp_path):
    torches.publish_releases(links, tmp_path / "pytorch")
    # The last does not require the torch of its label, and does not import with the newest.
    wheels = [
        *torch_grid.glob("dist/demo-1.0+cu*"),
        write_labelled_wheel("dist", "1.0+cputorch2.9", torch="2.9", requires=[]),
    ]
    expected = {
        ("13.0", "9.0"): "1.0+cu130torch2.11",
        ("12.8", "12.0"): "1.0+cu128torch2.9",
        ("13.0", "7.0"): "1.0+cu126torch2.9",
        ("12.8", "5.0"): "1.0+cputorch2.9",
    }

    ran = offline("index", *wheels, "-o", "site", "--variants")
    address = serve_folder(serve, "site")
    chosen = {
        key: install_on(address, "demo", "--find-links", links, cuda_of_driver=key[0], capability=key[1])
        for key in expected
    }

    assert "warnings" not in ran.json
    assert chosen == expected


def test_a_wheel_that_serves_most_gpus_by_ptx_asks_for_the_driver_that_compiles_it(offline, serve):
    write_labelled_wheel("dist", "1.0")
    write_labelled_wheel("dist", "1.0+cu126", cuda="12.6", targets="sm_75 compute_75")  # its PTX is that of CUDA 12.5
    offline("index", "dist", "-o", "site", "--variants")
    address = serve_folder(serve, "site")

    assert install_on(address, "demo", cuda_of_driver="12.5", capability="8.6") == "1.0+cu126"
    assert install_on(address, "demo", cuda_of_driver="12.4", capability="8.6") == "1.0"


def test_a_variant_is_a_sound_wheel_and_is_made_once(site, offline):
    (variant,) = Path("site/simple/demo").glob("*-cu13_*.whl")
    text = read_member(variant, "demo-1.0.dist-info/variant.json")
    before = read_all_files("site")

    again = offline("index", "dist", "-o", "site", "--variants")

    assert list(json.loads(text)["variants"].values()) == [
        {
            "nvidia": {
                "cuda_version_lower_bound": ["13.0"],
                "sm_arch": ["120_real", "121_real", "80_real", "86_real", "89_real", "90_real"],
            }
        }
    ]
    assert (
        f"demo-1.0.dist-info/variant.json,{record_hash(text)}"
        in read_member(variant, "demo-1.0.dist-info/RECORD").decode()
    )
    assert again.json["index"]["added"] == []
    assert read_all_files("site") == before


def test_a_variant_is_yanked_and_replaced_with_its_wheel(site, offline):
    yanked = offline("index", "-o", "site", "--yank", "demo==1.0+cu130")
    after_yank = install_on(site, "demo", cuda_of_driver="13.0", capability="9.0")
    rebuilt = write_labelled_wheel("rebuilt", "1.0+cu130", cuda="13.0", targets="sm_75")
    replaced = offline("index", rebuilt, "-o", "site", "--replace", "--variants")

    assert len(yanked.json["index"]["yanked"]) == 2
    assert after_yank == "1.0+cu126"
    assert [len(replaced.json["index"][change]) for change in ("added", "replaced", "removed")] == [1, 1, 1]
    assert install_on(site, "demo", cuda_of_driver="13.0", capability="7.5") == "1.0+cu130"
    assert list_sound_wheels("site") == {path.name for path in Path("site").rglob("*.whl")}


def test_of_two_wheels_that_no_property_tells_apart_the_newer_gets_the_variant(offline):
    for cuda in ("12.6", "12.8"):
        write_labelled_wheel("dist", f"1.0+cu{cuda.replace('.', '')}", cuda=cuda)
    write_labelled_wheel("dist", "1.0+rocm6.4")

    ran = offline("index", "dist", "-o", "site", "--variants")

    (warning,) = ran.json["warnings"]
    assert warning.startswith("demo-1.0+cu126-py3-none-linux_x86_64.whl gets no variant")
    assert len(list(Path("site/simple/demo").glob("*.whl"))) == 1


def test_variants_that_were_made_elsewhere_are_listed_as_they_are(site, offline, serve):
    offline("index", "site/simple/demo", "-o", "second")
    plain = write_labelled_wheel("bad", "1.0")
    bad = offline("index", plain.rename(plain.with_stem(f"{plain.stem}-cu12")), "-o", "third")

    assert install_on(serve_folder(serve, "second"), "demo", cuda_of_driver="12.4", capability="9.0") == "1.0+cu126"
    assert bad.code == 2
    assert "no variant.json that describes cu12" in bad.json["error"]
