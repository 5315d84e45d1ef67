"""What standins.py makes, as Windows DLLs."""

from pathlib import Path

from tests.support import dlls
from tests.support.standins import EDITIONS, ENTRY, needs, source

EXPORT = "__declspec(dllexport) "
_ODD_NAMES = {
    ("nvrtc", 11): "nvrtc64_112_0.dll",
    ("nvrtc", 12): "nvrtc64_120_0.dll",
    ("nvrtc", 13): "nvrtc64_130_0.dll",
    ("nvJitLink", 12): "nvJitLink_120_0.dll",
    ("nvJitLink", 13): "nvJitLink_130_0.dll",
}
_FOLDERS = {"cublasLt": "cublas", "nvrtc": "cuda_nvrtc", "nvJitLink": "nvjitlink"}


def file_name(name, major):
    return _ODD_NAMES.get((name, major), f"{name}64_{EDITIONS[name][major][0]}.dll")


def linking(*names, major=12):
    """For `imports`, `delays` or `uses`: each library's entry function."""
    return {file_name(name, major): [ENTRY[name]] for name in names}


def standin(name, major, code="", **options):
    links = linking(*needs(name, major), major=major)
    return dlls.dll(file_name(name, major), imports=links, code=source(name, major, export=EXPORT, **options) + code)


def put(folder, name, major, **options):
    return _write(lambda one: Path(folder, file_name(one, major)), name, major, **options)


def pip_path(name, major):
    folder = "cu13/bin/x86_64" if major == 13 else f"{_FOLDERS.get(name, name)}/bin"
    return f"nvidia/{folder}/{file_name(name, major)}"


def pip_install(site, name, major, **options):
    return _write(lambda one: Path(site, pip_path(one, major)), name, major, **options)


def _write(path_of, name, major, **options):
    """With what it needs, if that is not there yet."""
    for need in (need for need in needs(name, major) if not path_of(need).exists()):
        _write(path_of, need, major, answer=options.get("answer"))
    path_of(name).parent.mkdir(parents=True, exist_ok=True)
    path_of(name).write_bytes(standin(name, major, **options))
    return path_of(name)


def caller(*names):
    """C that exports `use_<name>` for each library's entry function."""
    return "".join(f"int {ENTRY[n]}(void); {EXPORT} int use_{n}(void) {{ return {ENTRY[n]}(); }}\n" for n in names)


def driver(folder, version):
    code = f"{EXPORT} int cuDriverGetVersion(int *v) {{ *v = {version}; return 0; }}"
    code += f"{EXPORT} int cuInit(int flags) {{ return 40 + flags; }}"
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "nvcuda.dll").write_bytes(dlls.dll("nvcuda.dll", code=code))
    return folder
