"""doctor under Wine, on one environment with several packages. Each cure in Python is run, and must work."""

from tests.support import dlls
from tests.support.dll_samples import ADD, CUBLAS, CUBLAS_FOLDER, IMPORT, PROLOGUE, REQUIRES, cublas_wheels, old_cuda
from tests.support.kit import ROOT, Ran, unpack
from tests.support.wine import MODULES

NEEDS = {CUBLAS: ["cublasNew"]}


def test_each_fault_is_explained_and_cured(wine, links, tmp_path):
    cuda_path = "os.add_dll_directory(os.path.join(os.environ['CUDA_PATH'], 'bin'))\n"
    packages = {
        "healthy": (ADD, dlls.extension(NEEDS), {}),
        "lost": ("", dlls.extension(NEEDS), {}),
        "late": (ADD, dlls.extension(delays=NEEDS), {}),
        "hidden": (ADD + cuda_path, dlls.extension({**NEEDS, "gone.dll": ["f"]}), {}),
        "cut": (ADD, dlls.extension({**NEEDS, "mine.dll": ["f"]}), {"cut/mine.dll": dlls.dll("mine.dll")[:300]}),
        "bare": (ADD, dlls.extension({**NEEDS, "mfc140u.dll": ["f"]}), {}),
        "unrelated": ("", dlls.extension(), {}),
    }
    python, site = wine.venv(tmp_path / "home" / "my env"), tmp_path / "home/my env/Lib/site-packages"
    for name, (first, binary, files) in packages.items():
        files |= {f"{name}/__init__.py": PROLOGUE + first + IMPORT, f"{name}/_core.pyd": binary}
        unpack(site, dlls.wheel(tmp_path, name, files=files, requires=REQUIRES))
    unpack(site, cublas_wheels(links))
    env = {"CUDA_PATH": old_cuda(tmp_path / "home")}
    # Wine sets the home itself, so the Python that starts cuwheel moves it.
    move = f"import os, runpy, sys; os.environ['USERPROFILE'] = {wine.path(tmp_path / 'home')!r}; "
    launch = f"{move}del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    done = wine.run(
        wine.interpreter, "-c", launch, ROOT / "scripts/run.py", "doctor", "--python", python, "--format=json", **env
    )
    ran = Ran(done.returncode, done.stdout, done.stderr)
    assert ran.code == 1, ran.err
    found = {one["path"].rpartition("\\")[2].partition("-")[0]: one["findings"] for one in ran.json["wheels"]}
    assert {name: sorted(finding["rule"] for finding in findings) for name, findings in found.items()} == {
        "healthy": [],
        "lost": ["unreachable-library"],
        "late": ["unreachable-library"],
        "hidden": ["missing-library", "shadowable-library"],
        "cut": ["corrupt-binary"],
        "bare": ["missing-library"],
    }
    assert (tmp_path.name in ran.out, "%USERPROFILE%" in ran.out) == (False, True)
    assert "Visual C++ Redistributable" in found["bare"][0]["fix"]
    reinstall = '"%USERPROFILE%\\my env\\Scripts\\python.exe" -m pip install --force-reinstall --no-deps "cut==1.0"'
    assert found["cut"][0]["fix"] == reinstall
    (site / "hidden/gone.dll").write_bytes(dlls.dll("gone.dll", defines=["f"]))
    for name, result in (("lost", "2"), ("late", "2"), ("hidden", "3")):
        cure = next(one["fix"] for one in found[name] if one["library"] == CUBLAS).partition("run: ")[2]
        code = f"{move}{cure}; import ctypes, {name}; print(ctypes.CDLL({name}._core.__file__).entry()){MODULES}"
        cured = wine.python(code, interpreter=python, **env)
        assert cured.returncode == 0, cured.stderr
        lines = cured.stdout.replace("\\", "/").splitlines()
        assert [lines[0], *(line for line in lines if CUBLAS in line)] == [result, f"Z:{site}/{CUBLAS_FOLDER}/{CUBLAS}"]
