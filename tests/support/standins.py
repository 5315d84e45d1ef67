"""Small libraries with the names, links and version functions of NVIDIA's, whose other functions show who answered."""

from pathlib import Path

from tests.support.kit import library

# library -> its SONAME version and a real version of it, by CUDA major
EDITIONS = {
    "cublasLt": {11: ("11", "11.11.3"), 12: ("12", "12.8.4"), 13: ("13", "13.1.0")},
    "cublas": {11: ("11", "11.11.3"), 12: ("12", "12.8.4"), 13: ("13", "13.1.0")},
    "nvrtc": {11: ("11.2", "11.8.0"), 12: ("12", "12.6.0"), 13: ("13", "13.0.0")},
    "nvJitLink": {12: ("12", "12.6.0"), 13: ("13", "13.0.0")},
    "cusparse": {11: ("11", "11.7.5"), 12: ("12", "12.5.4"), 13: ("12", "12.6.3")},
    "cusolver": {11: ("11", "11.4.1"), 12: ("11", "11.7.1"), 13: ("12", "12.0.4")},
    "cufft": {11: ("10", "10.9.0"), 12: ("11", "11.3.0"), 13: ("12", "12.0.0")},
    "curand": {11: ("10", "10.3.0"), 12: ("10", "10.3.7"), 13: ("10", "10.4.0")},
}
# A real function of each. Here it takes nothing, and returns a number that tells the copies apart.
ENTRY = {
    "cublasLt": "cublasLtCreate",
    "cublas": "cublasCreate_v2",
    "nvrtc": "nvrtcCreateProgram",
    "nvJitLink": "nvJitLinkCreate",
    "cusparse": "cusparseCreate",
    "cusolver": "cusolverDnCreate",
    "cufft": "cufftCreate",
    "curand": "curandCreateGenerator",
}
_FOLDERS = {"cublasLt": "cublas", "nvrtc": "cuda_nvrtc", "nvJitLink": "nvjitlink"}


def soname(name, major):
    return f"lib{name}.so.{EDITIONS[name][major][0]}"


def needs(name, major):
    newer = {"cusparse": ["nvJitLink"], "cusolver": ["cusparse", "cublas"]} if major > 11 else {}
    return ({"cublas": ["cublasLt"], "cusolver": ["cublas"]} | newer).get(name, [])


def source(name, major, answer=None, version=None, entry=True, export=""):
    """`answer` is what its entry function returns: by default the major times 100."""
    parts, code = (version or EDITIONS[name][major][1]).split("."), export
    if name in ("nvrtc", "nvJitLink"):
        code += f"int {name}Version(int *a, int *b) {{ *a = {parts[0]}; *b = {parts[1]}; return 0; }}"
    else:
        code += (
            f"int {name}GetProperty(int which, int *out) {{ *out = (int[]){{{','.join(parts)}}}[which]; return 0; }}"
        )
    return code + f"{export} int {ENTRY[name]}(void) {{ return {major * 100 if answer is None else answer}; }}" * entry


def standin(name, major, answer=None, version=None, code="", entry=True, **options):
    code += source(name, major, answer, version, entry)
    links = tuple(standin(need, major, **options) for need in needs(name, major))
    return library(soname(name, major), links=links, version=soname(name, major), code=code, **options)


def put(folder, name, major, **options):
    """Write one into a folder, with what it needs if that is not there yet."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for need in needs(name, major):
        if not Path(folder, soname(need, major)).exists():
            put(folder, need, major, answer=options.get("answer"))
    Path(folder, soname(name, major)).write_bytes(standin(name, major, **options))
    return Path(folder, soname(name, major))


def pip_path(name, major):
    return f"nvidia/{'cu13' if major == 13 else _FOLDERS.get(name, name)}/lib/{soname(name, major)}"


def pip_install(site, name, major, **options):
    """The same, into the folders that NVIDIA's packages use."""
    for need in needs(name, major):
        if not Path(site, pip_path(need, major)).exists():
            pip_install(site, need, major, answer=options.get("answer"))
    path = Path(site, pip_path(name, major))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(standin(name, major, **options))
    return path


def caller(*names):
    """C that exports `use_<name>` for each library's entry function."""
    return "".join(f"int {ENTRY[n]}(void); int use_{n}(void) {{ return {ENTRY[n]}(); }}\n" for n in names)


def driver(folder, version):
    code = (
        f"int cuDriverGetVersion(int *v) {{ *v = {version}; return 0; }} int cuInit(int flags) {{ return 40 + flags; }}"
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "libcuda.so.1").write_bytes(library("libcuda.so.1", code=code))
    return folder
