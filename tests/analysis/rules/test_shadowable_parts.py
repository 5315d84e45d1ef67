"""Test the rule `shadowable-library` on the parts that one of NVIDIA's libraries opens at run time, on Linux.

The stand-in for cuDNN is laid out like the real one. libcudnn.so.9 has a DT_RPATH, and opens `graph` and `adv`. Those
have a DT_RUNPATH, and `adv` links `graph`. `graph` may open `heuristic`, which links it too.

`offline` runs cuwheel with no packages but the wheels in the folder `links`. A run's `found` lists its errors and
warnings as `severity[rule]`, and its `path` is the file that it wrote. `run_python` runs code in a new process.
"""

import pytest

from tests.support.kit import (
    compile_extension,
    compile_library,
    run_python,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
# It returns 1 if the part opens and, where that has a function `open_more`, so does what the part opens.
OPEN_PART = """
#include <dlfcn.h>
#include <stdio.h>
static int open_part(const char *stem) {
    char name[99]; sprintf(name, "%s.9", stem);
    void *part = dlopen(name, RTLD_NOW);
    int (*open_more)(void) = part ? dlsym(part, "open_more") : 0;
    return part && (!open_more || open_more());
}
"""
CREATE = OPEN_PART + 'int cudnnCreate(void) { return open_part("libcudnn_graph.so") && open_part("libcudnn_adv.so"); }'
OPEN_HEURISTIC = """
#include <dlfcn.h>
int open_more(void) { static int done; return done++ || dlopen("libcudnn_heuristic.so.9", RTLD_NOW) != 0; }
"""
CALL_CREATE = "import ctypes, demo; print(ctypes.CDLL('libcudnn.so.9').cudnnCreate())"


def build_cudnn(private_function, opens_heuristic):
    """Return cuDNN's files by name. Its parts call `private_function` of `graph`, which changes with each release."""
    code = OPEN_HEURISTIC if opens_heuristic else ""
    graph = compile_library("libcudnn_graph.so.9", defines=(private_function,), code=code, runpath="$ORIGIN")
    files = {"libcudnn.so.9": compile_library("libcudnn.so.9", code=CREATE, rpath="$ORIGIN")}
    files["libcudnn_graph.so.9"] = graph
    for name in ("libcudnn_adv.so.9", "libcudnn_heuristic.so.9"):
        files[name] = compile_library(name, calls=(private_function,), links=(graph,), runpath="$ORIGIN")
    return files


@pytest.fixture
def publish(links, tmp_path):
    """Return a function that publishes an old and a new cuDNN, and returns a wheel that needs the new one."""

    def write(opens_heuristic):
        for version, private_function in (("9.1.0.70", "old_function"), ("9.20.0.1", "new_function")):
            files = build_cudnn(private_function, opens_heuristic)
            members = {f"nvidia/cudnn/lib/{name}": content for name, content in files.items()}
            unzip_wheels(tmp_path / version, write_wheel(links, "nvidia-cudnn-cu12", version, files=members))
        binary = compile_extension("cudnnCreate", links=[files["libcudnn.so.9"]], rpath="$ORIGIN/../nvidia/cudnn/lib")
        return write_demo_wheel(tmp_path, binary, ["nvidia-cudnn-cu12>=9.20"])

    return write


def works_beside_old_cudnn(tmp_path, wheel):
    """Return whether a real call works with the new cuDNN installed, and the old one on LD_LIBRARY_PATH."""
    site = unzip_wheels(tmp_path / "9.20.0.1", wheel)
    done = run_python(CALL_CREATE, site, LD_LIBRARY_PATH=tmp_path / "9.1.0.70/nvidia/cudnn/lib")
    assert done.returncode == 0, done.stderr
    return done.stdout == "1\n"


def test_a_part_that_is_opened_first_is_not_shadowed_for_the_parts_that_link_it(offline, publish, tmp_path):
    wheel = publish(opens_heuristic=False)

    assert offline("check", wheel).findings("shadowable-library") == []
    assert works_beside_old_cudnn(tmp_path, wheel)


def test_a_part_that_is_opened_through_a_runpath_is_shadowed_until_it_is_preloaded(offline, publish, tmp_path):
    wheel = publish(opens_heuristic=True)

    ran = offline("check", wheel)
    patched = offline("patch", wheel, "-o", "out", "--preloader").path

    assert ran.found == ["warning[shadowable-library]"]
    assert ran.findings("shadowable-library")[0]["library"] == "libcudnn_heuristic.so.9"
    assert not works_beside_old_cudnn(tmp_path, wheel)
    assert works_beside_old_cudnn(tmp_path, patched)
    assert offline("check", patched).found == []
