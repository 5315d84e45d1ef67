"""Test `cuwheel doctor`, which explains why an installed package does not load, under Wine.

One environment holds a package for each kind of fault. doctor reports a fault as a finding, which has the name of a
rule and a fix. Where a fix is Python code, the test runs it.

From the shared fixtures and helpers:
- `dlls.compile_dll` builds a DLL. Each function in its `defines`, by default `entry`, returns 1 plus the sum of the
  functions in its `imports` and `delays` (delay imports). `#7` is an import by ordinal.
- `dlls.compile_pyd` builds such a DLL as the extension module `_core`. `unzip_wheels` installs a wheel by extracting
  it.
- `write_cublas_wheels` writes a tiny cuBLAS 12.0 and 12.4 into the empty folder `links`. It returns the wheel of 12.4,
  which alone has `cublasNew`. `CUBLAS_REQUIREMENTS` is the correct requirement, on cuBLAS 12.4 or later.
- `Ran` holds a run's exit code and output, and parses its JSON report. Exit code 1 means that doctor found an error.
- `wine.python` runs code in a Windows Python under Wine, and `wine.path` gives a file's Windows path.
- `PRINT_LOADED_DLLS` is Python code that prints the path of each loaded DLL.
- `ADD_DLL_DIRECTORY` is code that passes cuBLAS's folder to `os.add_dll_directory`. `PROLOGUE` has the imports for it,
  and `IMPORT_CORE` imports the extension module. `old_cuda` makes a toolkit with cuBLAS 12.0.
"""

from pathlib import PureWindowsPath

from tests.support import dlls
from tests.support.dll_samples import (
    ADD_DLL_DIRECTORY,
    CUBLAS_DLL_NAME,
    CUBLAS_FOLDER,
    CUBLAS_REQUIREMENTS,
    IMPORT_CORE,
    PROLOGUE,
    old_cuda,
    write_cublas_wheels,
)
from tests.support.kit import REPO_ROOT, Ran, unzip_wheels
from tests.support.wine import PRINT_LOADED_DLLS

CALLS_CUBLAS = {CUBLAS_DLL_NAME: ["cublasNew"]}
ADD_CUDA_PATH = "os.add_dll_directory(os.path.join(os.environ['CUDA_PATH'], 'bin'))\n"
RUN_SCRIPT_IN_ARGUMENTS = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def install_packages(site_packages, wheel_folder):
    """Install one package for each fault that doctor should explain, one healthy one, and one that uses no CUDA."""

    def install(name, setup_code, binary, more_files=None):
        """Install a package whose `__init__.py` runs `setup_code`, and then imports the extension module `binary`."""
        files = {
            f"{name}/__init__.py": PROLOGUE + setup_code + IMPORT_CORE,
            f"{name}/_core.pyd": binary,
            **(more_files or {}),
        }
        unzip_wheels(site_packages, dlls.wheel(wheel_folder, name, files=files, requires=CUBLAS_REQUIREMENTS))

    # No fault: the package adds cuBLAS's folder to the DLL search.
    install("healthy", ADD_DLL_DIRECTORY, dlls.compile_pyd(CALLS_CUBLAS))
    # cuBLAS is installed, but the package does not add its folder.
    install("lost", "", dlls.compile_pyd(CALLS_CUBLAS))
    # The package adds the folder, but cuBLAS is a delay import, whose search ignores added folders.
    install("late", ADD_DLL_DIRECTORY, dlls.compile_pyd(delays=CALLS_CUBLAS))
    # Two faults: gone.dll does not exist, and the old cuBLAS under CUDA_PATH can hide the installed cuBLAS.
    install("hidden", ADD_DLL_DIRECTORY + ADD_CUDA_PATH, dlls.compile_pyd({**CALLS_CUBLAS, "gone.dll": ["f"]}))
    # The package's own DLL is cut off after 300 bytes.
    truncated_dll = {"cut/mine.dll": dlls.compile_dll("mine.dll")[:300]}
    install("cut", ADD_DLL_DIRECTORY, dlls.compile_pyd({**CALLS_CUBLAS, "mine.dll": ["f"]}), truncated_dll)
    # The machine lacks mfc140u.dll, which comes with Microsoft's Visual C++ Redistributable.
    install("bare", ADD_DLL_DIRECTORY, dlls.compile_pyd({**CALLS_CUBLAS, "mfc140u.dll": ["f"]}))
    # This package uses no CUDA, so doctor leaves it out of the report.
    install("unrelated", "", dlls.compile_pyd())


def findings_by_package(ran):
    """Return the findings of each package, whose path in the report is that of its .dist-info folder."""
    return {PureWindowsPath(wheel["path"]).name.partition("-")[0]: wheel["findings"] for wheel in ran.json["wheels"]}


def test_each_fault_is_explained_and_fixed(wine, links, tmp_path):
    home = tmp_path / "home"
    python = wine.venv(home / "my env")  # the space must be quoted in a fix
    site_packages = home / "my env/Lib/site-packages"
    install_packages(site_packages, tmp_path)
    unzip_wheels(site_packages, write_cublas_wheels(links))
    env = {"CUDA_PATH": old_cuda(home)}
    # Wine overrides USERPROFILE, so the variable is set in the Python process that starts cuwheel.
    move_home = f"import os; os.environ['USERPROFILE'] = {wine.path(home)!r}; "
    launcher = [wine.interpreter, "-c", move_home + RUN_SCRIPT_IN_ARGUMENTS, REPO_ROOT / "scripts/run.py"]

    done = wine.run(*launcher, "doctor", "--python", python, "--format=json", **env)

    ran = Ran(done.returncode, done.stdout, done.stderr)
    assert ran.code == 1, ran.err
    findings = findings_by_package(ran)
    assert {name: sorted(finding["rule"] for finding in findings[name]) for name in findings} == {
        "healthy": [],
        "lost": ["unreachable-library"],
        "late": ["unreachable-library"],
        "hidden": ["missing-library", "shadowable-library"],
        "cut": ["corrupt-binary"],
        "bare": ["missing-library"],
    }
    # Users paste the report in public, so doctor replaces the path of the home folder by %USERPROFILE%.
    assert tmp_path.name not in ran.out
    assert "%USERPROFILE%" in ran.out
    assert "Visual C++ Redistributable" in findings["bare"][0]["fix"]
    reinstall = '"%USERPROFILE%\\my env\\Scripts\\python.exe" -m pip install --force-reinstall --no-deps "cut==1.0"'
    assert findings["cut"][0]["fix"] == reinstall

    # doctor has no code that supplies a missing DLL, so the test supplies it. Then each fix about cuBLAS is run.
    (site_packages / "hidden/gone.dll").write_bytes(dlls.compile_dll("gone.dll", defines=["f"]))
    # `entry` returns 1, plus 1 for `cublasNew`, plus 1 in `hidden` for the function of gone.dll.
    for name, expected_sum in (("lost", "2"), ("late", "2"), ("hidden", "3")):
        advice = next(finding["fix"] for finding in findings[name] if finding["library"] == CUBLAS_DLL_NAME)
        fix = advice.partition("run: ")[2]
        call = f"import ctypes, {name}; print(ctypes.CDLL({name}._core.__file__).entry())"

        fixed = wine.python(f"{move_home}{fix}; {call}{PRINT_LOADED_DLLS}", interpreter=python, **env)

        assert fixed.returncode == 0, fixed.stderr
        printed_sum, *loaded_dlls = fixed.stdout.replace("\\", "/").splitlines()
        assert printed_sum == expected_sum
        # Only the installed cuBLAS is loaded. Wine shows the Linux file system as the drive Z.
        assert [path for path in loaded_dlls if CUBLAS_DLL_NAME in path] == [
            f"Z:{site_packages}/{CUBLAS_FOLDER}/{CUBLAS_DLL_NAME}"
        ]
