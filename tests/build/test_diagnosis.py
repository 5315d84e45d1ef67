"""What a failed build reports: the first real error in the tools' output, and the flag that would fix it.

A component is a part of the CUDA toolkit that can be installed separately, such as cuBLAS. Exit code 1 means that the
build failed.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `offline_build` runs cuwheel with CUDA 13.0 in its cache and no package index. It finds only the wheels in the folder
  `links`.
- `recording_project` writes a project whose backend compiles nothing. The backend runs build.sh if there is one, and
  returns a wheel that the test put into the project's folder.
- `assert_error` checks a run's exit code and its message.
"""

from pathlib import Path

import pytest

from cuwheel.build import diagnosis
from cuwheel.util.build_output import first_error
from tests.support.errors import assert_error
from tests.support.kit import write_wheel
from tests.support.projects import recording_project


def test_a_component_comes_from_an_include_and_a_missing_one_is_named(cuwheel, tmp_path):
    files = {
        "a.cpp": "#include <cudaProfiler.h>\n",
        "build.sh": 'g++ -shared -fPIC -I"$CUDA_HOME/include" a.cpp $LIBRARY',
    }
    folder = recording_project(tmp_path / "demo", files=files)
    write_wheel(folder, "demo")

    ran = cuwheel("build", folder)
    assert ran.code == 0, ran.err
    assert "profiler" in ran.json["toolkit"]["components"]

    missing_library = cuwheel("build", folder, "--build-environment", "LIBRARY=-lnvjpeg")
    assert_error(missing_library, 1, "nvjpeg is in the component nvjpeg; give --components")
    assert "profiler,nvjpeg\n" in missing_library.err

    (folder / "a.cpp").write_text("#define HIDDEN <npp.h>\n#include HIDDEN\n")
    missing_header = cuwheel("build", folder, "--components", "profiler")
    assert "npp.h is in the component npp; give --components profiler,npp\n" in missing_header.err


def test_a_failed_build_shows_its_first_error_among_warnings_and_keeps_the_log(offline_build, tmp_path):
    files = {
        "noise.h": "".join(f'#warning "error: system_error {number} is deprecated"\n' for number in range(100)),
        "a.cpp": '#include "noise.h"\nint x = undeclared_name;\n#include "noise.h"\n',
        "build.sh": "g++ -c a.cpp",
    }

    ran = offline_build("build", recording_project(tmp_path / "demo", files=files))

    lines = ran.json["error"].splitlines()
    assert ran.code == 1, ran.err
    assert lines[1].split()[:2] == ["a.cpp:2:9:", "error:"]
    assert len(lines) < 8
    assert lines[-1] == f"the whole log: {ran.json['log']}"
    assert Path(ran.json["log"]).read_text().count("[-Wcpp]") == 200  # 100 warnings, included twice


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("tool_output", "start_of_excerpt", "part_of_fix"),
    [
        ('a.cu(3): warning #177-D: unused\nb.cu(7): error: identifier "x" is undefined', "b.cu(7): error", ""),
        ("a.cu(1): fatal error C1083: Cannot open include file: 'cufft.h': No such", "a.cu(1)", "--components cufft"),
        ("LINK : fatal error LNK1181: cannot open input file 'curand.lib'", "LINK", "--components curand"),
        ("/usr/bin/ld: cannot find -lcublas_static: No such file", "/usr/bin/ld", "--components cublas-static"),
        ("ld: cannot find /c/lib64/libcufft_static_nocallback.a: No such file", "ld", "--components cufft-static"),
        ("ninja: error: '/c/libcublasLt_static.a', needed by 'a.so', missing", "ninja", "--components cublas-static"),
        ("make: *** No rule to make target '/c/libnppc_static.a', needed by 'a'", "make", "--components npp-static"),
        ("error: could not find native static library `curand_static`, perhaps", "error", "--components curand-static"),
        ("CMake Error at x:3 (link):\n  CUDA::cusolver_lapack_static", "CMake Error", "--components cusolver-static"),
        ("-- Done\nCMake Error at x:3 (link):\n  links to:\n\n    CUDA::nvml\n", "CMake Error", "--components nvml"),
        ("meson.build:4:7: ERROR: Couldn't find requested CUDA module 'cusparse'", "meson", "--components cusparse"),
        ("ModuleNotFoundError: No module named 'Cython'", "ModuleNotFoundError", "--build-requires"),
        ("ModuleNotFoundError: No module named 'torch'", "ModuleNotFoundError", "--torch"),
        ("g++: fatal error: Killed signal terminated program cc1plus", "g++", "--jobs"),  # out of memory
        ("a.cu(9): error: texture is not a template", "a.cu", "texture objects"),
        # zlib.h is not a header of CUDA, so no fix is suggested.
        ("a.c:1:10: fatal error: zlib.h: No such file or directory", "a.c", ""),
    ],
)
def test_each_tools_error_is_recognised(tool_output, start_of_excerpt, part_of_fix):
    log = f"checking for errors\n{tool_output}\nninja: build stopped\nRuntimeError: it failed"

    excerpt = first_error(log)
    fix = diagnosis.suggest_fix(log, [])

    assert excerpt[0].startswith(start_of_excerpt)
    if part_of_fix:
        assert part_of_fix in fix
    else:
        assert fix == ""
