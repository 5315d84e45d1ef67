"""Hold the index's page and `cuwheel doctor` to one table of which wheel suits which machine.

The page is the front page of a package index, and gives a `pip install` command. `doctor` examines an installed
package, and reports each fault as a "finding" with a fix.

The fixture `torch_grid` has the wheels of `demo` for several torches and CUDAs in `dist`, and their index in `site`.
`torches.publish` writes a stand-in for torch, and `fake_driver` installs a fake NVIDIA driver. A `Machine` is what is
known of a user's, and an offer is a wheel with the systems, Pythons and torches that it is for.

`MachineNeeds` has the CUDA that built a wheel, the CUDA majors that it works with, and in `cuda_extras` those for which
it has an extra such as `cu12`. A wheel `is_misnamed` if its metadata has another version than its file name.

Among the fixtures, `browser` is a headless Chromium. `offline` runs a command line with an empty cache and no package
index. `only_loopback` leaves cuwheel no package index but those that the test names. `serve` starts an HTTP server on
loopback.

Exit code 1 means that a fault was found or a step failed.
"""

import itertools
import json
import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

import pip
import pytest

from cuwheel.config import Settings
from cuwheel.index import index
from cuwheel.listed.choice import Machine, choose_wheel, list_install_arguments
from cuwheel.listed.manifest import ListedWheel, MachineNeeds, format_manifest
from cuwheel.listed.offers import rank_wheel_offers
from cuwheel.util import serialize
from tests.support import torches
from tests.support.kit import run_checked, unzip_wheels
from tests.support.labelled_wheels import write_labelled_wheel
from tests.support.static_sites import installer_variables, serve_folder

PYTHON = f"3.{sys.version_info.minor}"
CARDS = {
    "70": "Tesla V100-SXM2-16GB",
    "61": "Tesla P40",
    "90": "NVIDIA H100 80GB HBM3",
    "120": "NVIDIA GeForce RTX 5090",
}
CUDA_OF_DRIVER = {535: 12020, 570: 12080, 580: 13000}  # as the driver reports it
NVIDIA_SMI = """
| NVIDIA-SMI {driver}.86.10              Driver Version: {driver}.86.10      CUDA Version: 12.2     |
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
|   0  {card}          On  |   00000000:18:00.0 Off |                    0 |
|    0   N/A  N/A      4242      C   /opt/t4/bin/python                            612MiB |
"""


class Case(NamedTuple):
    """A machine, and the version that it should get, or else what it should be told."""

    torch: str
    cuda_of_torch: str | None
    sm: str
    driver: int
    expected: str
    warning: str = ""  # that the page shows beside the command


CASES = [
    Case("2.9.1", "12.8", "90", 570, "1.0+cu128torch2.9"),
    Case("2.9.1+cu126", "12.6", "90", 580, "1.0+cu126torch2.9"),  # torch's CUDA decides, and not the driver's
    Case("2.9.1+cu130", "13.0", "90", 580, "1.0+cu130torch2.9"),
    Case("2.9.1+cu129", "12.9", "90", 570, "1.0+cu128torch2.9"),  # the nearest older one of its major
    Case("2.9.1", "12.8", "70", 535, "1.0+cu126torch2.9"),  # only that has code for this GPU
    Case("2.9.1+cpu", None, "90", 580, "1.0+cputorch2.9"),
    Case("2.9.1", "12.8", "61", 570, "1.0+cputorch2.9", "does not use the GPU. There is no wheel for a GPU with sm_61"),
    Case("2.8.0", "12.8", "90", 570, "0.9+cu126torch2.8", "This is version 0.9, since 1.0 has no wheel"),
    Case("2.11.0", "13.0", "120", 580, "1.0+cu130torch2.11"),  # by PTX
    Case("2.11.0", "13.0", "90", 570, "There is no wheel for driver 570. The nearest are for driver 580 or later."),
    Case("2.11.0+cu128", "12.8", "90", 580, "There is no wheel for CUDA 12.8. The nearest are for CUDA 13.0."),
    Case(
        "2.12.0",
        "13.0",
        "90",
        580,
        "There is no wheel for torch 2.12. The nearest are for torch 2.11, torch 2.9, torch 2.8.",
    ),
]


@pytest.fixture
def site_packages(tmp_path):
    """Make the empty virtual environment `env`, and return its site-packages."""
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    return next(tmp_path.glob("env/lib/*/site-packages"))


@pytest.fixture
def doctor(cuwheel, only_loopback, site_packages):
    """Return a function that runs doctor on `demo` in that environment."""
    return lambda *arguments: cuwheel("doctor", "demo", "--python", "env", *arguments)


def install_torch(site_packages, version, cuda):
    torches.publish_dependencies("torch")
    cudnn = next(Path("torch").glob("nvidia_cudnn_cu12-9.1*"))
    unzip_wheels(site_packages, torches.publish("torch", version, cuda), cudnn)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"torch {case.torch}, sm_{case.sm}, driver {case.driver}")
def test_the_page_and_doctor_name_the_same_wheel(case, torch_grid, serve, browser, doctor, site_packages, fake_driver):
    address = serve_folder(serve, torch_grid / "site")
    install_torch(site_packages, case.torch, case.cuda_of_torch)
    unzip_wheels(site_packages, write_labelled_wheel("wrong", "0.1", torch="2.5"))
    fake_driver(case.sm, cuda=CUDA_OF_DRIVER[case.driver])
    pip_list = f"Package Version\n------- -------\ntorch   {case.torch}\ntorchvision 0.20.1+cu118\nPython {PYTHON}.1"

    finding = doctor("--extra-index-url", address).wheel["findings"][0]
    browser.open(f"{address}/index.html")
    browser.fill(pasted=NVIDIA_SMI.format(driver=case.driver, card=CARDS[case.sm]) + pip_list)

    assert finding["rule"] == "wrong-wheel"
    if case.expected.startswith("There is no"):
        assert browser.text("#problem") == case.expected
        assert finding["message"].endswith(case.expected)
        assert browser.text("#command") == ""
    else:
        torch = "torch==" + case.torch.rpartition(".")[0] + ".*"
        index_url = f"{address}/{case.expected.partition('+')[2]}/"
        command = ["pip", "install", f"demo=={case.expected}", torch, "--extra-index-url", index_url]
        assert shlex.split(browser.text("#command")) == command
        assert shlex.split(finding["fix"])[2:] == command
        assert case.warning in browser.text("#problem")
        assert bool(browser.text("#problem")) == bool(case.warning)
        assert ("does not use the GPU" in finding["message"]) == ("GPU" in case.warning)


def test_the_script_and_python_agree_on_every_mix(serve, browser, tmp_path):
    cuda_12 = MachineNeeds("12.6", (12,), driver=525, gpus={"sm_80": 525, "sm_90": 560})
    needs_by_file = {
        "1.0-cp312-cp312-manylinux_2_28_x86_64": MachineNeeds("12.6", (12, 13), cuda_extras=(12, 13), driver=525),
        "1.0+any-cp39-abi3-win_arm64": MachineNeeds("11.8", (11, 12, 13), driver=450, torch=">=2.4"),
        "1.0+cpu-py3-none-any": MachineNeeds(),
        "1.0+cu12-cp39-abi3-win_amd64": MachineNeeds("12", (12,), driver=525, torch=">=2.9"),
        "1.0+cu126-cp39-abi3-manylinux_2_34_aarch64": MachineNeeds("12.6", (12,), torch="==2.9.*"),
        "1.1+cu126-cp313-cp313t-linux_x86_64": cuda_12,
        "1.1+cu128-cp313-cp313t-linux_x86_64": MachineNeeds("12.8", (12,), lowest_cuda="12.8", torch=""),
        "1.1+cu140-cp313-cp313t-linux_x86_64": MachineNeeds("14.0", (14,), driver=611, gpus={}, torch="==2.20.*"),
    }
    for left_out in ("1.0+cpu-py3-none-any", ""):
        wheels = [
            ListedWheel(f"demo-{name}.whl", "0" * 64, size=1, needs=needs, is_misnamed="win" in name)
            for name, needs in needs_by_file.items()
            if name != left_out
        ]
        site = tmp_path / f"site{len(wheels)}"
        site.mkdir()
        (site / "cuwheel-index.json").write_text(format_manifest(wheels))
        index([], site, Settings(no_index=True, torch_index_url="http://127.0.0.1:9/whl/"))
        # The fields of a `Machine`: its system, Python, minor version of glibc and torch, whether that torch is
        # installed, and its CUDA, GPUs and driver. An empty value or 0 means that it is not known.
        choices = itertools.product(
            ("Linux x86-64", "Linux aarch64", "Windows x86-64", "Windows aarch64"),
            ("3.12", "3.13t"),
            (0, 28),
            ("", "2.8", "2.9", "2.20"),
            (False,),
            ("", "cpu", "12", "12.4", "12.8", "13.0"),
            ((), ("sm_80", "sm_90"), ("sm_75", "sm_999")),
            (0, 535, 580),
        )
        machines = [Machine(*choice) for choice in choices]
        urls = {"index_url": "http://wheels.test:8000/whl/", "torch_index_url": "http://127.0.0.1:9/whl/"}
        offers = rank_wheel_offers(wheels)
        in_python = []
        for machine in machines:
            offer, problem = choose_wheel(offers, machine)
            in_python.append(problem or list_install_arguments(offer, machine, **urls))

        browser.open(serve_folder(serve, site) + "/")
        in_script = browser.evaluate(f"""{json.dumps(serialize.dump(machines))}.map((machine) => {{
            const {{ offer, problem }} = choose(data.projects[0].offers, machine, data.tables);
            return problem || listInstallArguments(offer, machine, data.tables, {{ indexUrl: "{urls["index_url"]}" }});
        }})""")

        for machine, from_script, from_python in zip(machines, in_script, in_python, strict=True):
            assert from_script == from_python, machine
        assert len(set(map(str, in_python))) > 15


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("torch", "machine", "expected"),
    [
        (None, {}, "demo[cu12]==1.0"),
        (None, {"driver": 580}, "demo[cu13]==1.0"),
        (None, {"driver": 535, "cuda": "13.0"}, "There is no wheel for driver 535. The nearest are for driver 580"),
        (">=2.4", {}, "demo==1.0"),
        (">=2.4", {"torch": "2.11"}, "demo==1.0 torch==2.11.*"),
        (">=2.4", {"torch": "2.11", "driver": 535}, "demo==1.0 torch==2.11.* --find-links PYTORCH/cu128/torch/"),
    ],
)
def test_a_wheel_for_two_majors_gets_the_libraries_that_the_driver_runs(torch, machine, expected):
    needs = MachineNeeds("12.6", cuda_majors=(12, 13), cuda_extras=(12, 13), driver=525, torch=torch)
    offers = rank_wheel_offers([ListedWheel("demo-1.0-py3-none-any.whl", "0" * 64, size=1, needs=needs)])
    machine = Machine("Linux x86-64", "3.12", **machine)

    offer, problem = choose_wheel(offers, machine)

    if offer is None:
        assert problem == f"{expected} or later."
    else:
        arguments = list_install_arguments(offer, machine, index_url="SITE/", torch_index_url="PYTORCH")
        assert " ".join(arguments).replace(" --extra-index-url SITE/simple/", "") == expected


def test_doctors_command_puts_the_right_wheel_in_the_place_of_the_wrong_one(torch_grid, serve, doctor, site_packages):
    address = serve_folder(serve, torch_grid / "site")
    install_torch(site_packages, "2.9.1+cu126", "12.6")
    unzip_wheels(site_packages, *torch_grid.glob("dist/*cu130torch2.11*"))

    wrong = doctor("--index-url", f"{address}/cu130torch2.11")
    finding = wrong.wheel["findings"][0]
    # The environment has no pip, and the folder `torch` plays PyPI.
    fix = finding["fix"].replace("-m pip", str(Path(pip.__file__).parent))
    variables = installer_variables(PIP_INDEX_URL=f"{address}/simple", PIP_FIND_LINKS=os.path.abspath("torch"))
    run_checked("sh", "-c", fix, env=variables | {"PYTHONPATH": ""})
    right = doctor("--find-links", torch_grid / "site/find-links.html")

    assert wrong.code == 1
    assert len(wrong.found) == 2
    assert wrong.step("doctor")["reason"] == "2 errors"
    assert wrong.step("index")["status"] == "failed"
    assert [other for other in wrong.wheel["findings"] if "pip install" in other["fix"]] == [finding]
    assert finding["message"].startswith("The installed demo 1.0+cu130torch2.11 is not for torch 2.9.")
    assert run_checked("env/bin/python", "-c", "import demo; print(demo.BUILD)") == "1.0+cu126torch2.9\n"
    assert (right.code, right.found) == (0, [])
    assert right.step("index")["reason"] == "the index gives no reason to replace the installed demo"


def test_doctor_warns_of_a_wheel_that_loads_and_leaves_the_gpu_idle_or_is_yanked(
    offline, doctor, site_packages, fake_driver
):
    write_labelled_wheel("dist", "1.0+cu128", cuda="12.8")
    unzip_wheels(site_packages, write_labelled_wheel("dist", "1.0"))
    offline("index", "dist", "-o", "site")

    without_gpu = doctor("--extra-index-url", "site")
    fake_driver("90")
    with_gpu = doctor("--extra-index-url", "site")
    offline("index", "-o", "site", "--yank", "demo-1.0-*", "--yank-reason", "It rounds wrongly.")
    yanked = doctor("--extra-index-url", "site")

    assert without_gpu.found == []
    assert (with_gpu.code, with_gpu.found) == (0, ["warning[wrong-wheel]"])
    assert "1.0 does not use the GPU" in with_gpu.wheel["findings"][0]["message"]
    assert yanked.step("doctor")["reason"] == "demo can be loaded, with 1 warning"
    assert "1.0 was yanked: It rounds wrongly. The wheel for" in yanked.wheel["findings"][0]["message"]


def test_doctor_does_without_an_index_that_is_another_tools_or_cannot_be_read(doctor, site_packages, serve):
    unzip_wheels(site_packages, write_labelled_wheel("dist", "1.0"))
    address = serve_folder(serve, "dist")

    foreign = doctor("--find-links", address)
    not_found = doctor("--extra-index-url", f"{address}/absent")
    no_folder = doctor("--extra-index-url", "absent")
    Path("dist/cuwheel-index.json").write_text("{")
    damaged = doctor("--index-url", address)

    assert [step["name"] for step in foreign.json["steps"]] == ["runner", "doctor"]
    assert not_found.step("index")["reason"] == f"{address}/absent does not list demo"
    assert no_folder.step("index")["reason"] == "absent cannot be read: there is no such folder"
    assert damaged.code == 0
    assert damaged.step("index")["status"] == "skipped"
    assert "is damaged" in damaged.step("index")["reason"]
