"""Work out what wheels need, when they are named and laid out as other projects have them.

`kernels` returns a library with device code from one CUDA release. An offer is a wheel that can be recommended.

A label is the local part of a version, such as `cu128torch2.9`. `describe_wheel` returns a wheel's row in the table on
the index's page. `torches.extension_of` is an extension module that is built against a version of torch.

The fixture `offline` runs a command line with an empty cache and no package index.
"""

from pathlib import Path

import pytest

from cuwheel.index.wheel_tables import describe_wheel
from cuwheel.listed.choice import Machine, choose_wheel
from cuwheel.listed.manifest import parse_manifest
from cuwheel.listed.offers import rank_wheel_offers
from tests.support import torches
from tests.support.kit import write_demo_wheel, write_wheel
from tests.support.labelled_wheels import kernels

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act


@pytest.fixture
def list_dist(offline):
    """Return a function that indexes the folder `dist`, and returns the records of its wheels."""

    def run():
        assert offline("index", "dist", "-o", "site").code == 0
        return parse_manifest(Path("site/cuwheel-index.json").read_bytes(), "the manifest")

    return run


@pytest.mark.parametrize(
    ("version", "requires", "cuda", "torch"),
    [
        ("2.8.3+cu12torch2.8cxx11abitrue", ["torch"], "12", "2.8"),
        ("2.1.2+pt28cu128", [], "12.8", "2.8"),
        ("1.24.4+cuda12.1.torch2.1.1", ["torch==2.1.1"], "12.1", "2.1"),
        ("1.0", ["torch==2.9.1+cu128", "nvidia-cublas-cu12>=12.4.2.65"], "12.4", "2.9"),
        ("1.0+cpu", ["torch>=2.7,<2.10", 'nvidia-cublas-cu12>=12.4; extra == "gpu"'], "none found", "2.7 to 2.9"),
        ("1.0+g1cu234", ['torch; extra == "test"'], "none found", ""),
    ],
)
def test_the_label_and_the_requirements_tell_what_the_binaries_do_not(list_dist, version, requires, cuda, torch):
    write_wheel("dist", "demo", version, requires=requires)

    description = describe_wheel(*list_dist())

    assert (description["CUDA"], description["torch"]) == (cuda, torch)


@pytest.mark.parametrize(("stable", "torch"), [(True, "2.9+"), (False, "2.9")])
def test_only_the_stable_abi_takes_a_later_torch_than_the_labels(list_dist, stable, torch):
    write_demo_wheel("dist", torches.extension_of("2.9", stable=stable), ["torch>=2.9"], version="1.0+torch2.9")

    assert describe_wheel(*list_dist())["torch"] == torch


def test_the_binaries_overrule_the_label_and_may_serve_two_majors(list_dist):
    for_12 = kernels("12.8", "sm_90")
    for_13 = kernels("13.0", "sm_90")
    write_wheel("dist", "both", "1.0", {"both/lib_cu12.so": for_12, "both/lib_cu13.so": for_13, "both/lib.so": for_12})
    write_wheel("dist", "mislabelled", "1.0+cu128", {"mislabelled/lib.so": for_13})

    descriptions = map(describe_wheel, list_dist())

    assert [(one["CUDA"], one["Driver"]) for one in descriptions] == [("12 or 13", "525+"), ("13.0", "580+")]


@pytest.mark.parametrize(("torch", "abi"), [("2.5", "false"), ("2.8", "true")])
def test_the_cxx_abi_of_pypis_torch_is_preferred_and_other_gpus_are_not_offered(list_dist, torch, abi):
    for label in (f"cu12torch{torch}cxx11abitrue", f"cu12torch{torch}cxx11abifalse", "rocm6.4"):
        write_wheel("dist", "demo", f"1.0+{label}")
    offers = rank_wheel_offers(list_dist())

    assert choose_wheel(offers, Machine("Linux x86-64", "3.12")).offer.version.endswith(abi)
    assert choose_wheel(offers, Machine("Linux x86-64", "3.12", cuda="cpu")).offer is None
