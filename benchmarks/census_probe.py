"""Ask the real loader about one installed wheel. The census runs this with that environment's own Python.

`census_probe.py REQUEST ANSWER` reads and writes JSON files. It must run in a mount namespace of its own, where it
first hides the machine's CUDA, and every library that a user's machine need not have. It uses nothing of cuwheel.

The request has `modules` to import, the paths of the wheel's `binaries`, and the `folders` and `libraries` to hide.
Each load is made in a forked process, so that a crash or a hang costs only that answer.

The census, census.py, compares cuwheel's predictions with these answers. NVRTC is NVIDIA's library that compiles
kernels at run time.
"""

import ctypes
import importlib
import json
import mmap
import os
import re
import signal
import subprocess
import sys
import sysconfig

SITE_PACKAGES = sysconfig.get_path("platlib")
LOADER_ERROR = re.compile(
    r"Failure finding|cannot open shared object|undefined symbol|version `|file too short|invalid ELF"
    r"|static TLS|executable stack"
)
SECONDS_FOR_AN_IMPORT = 300
# From sys/mount.h and dlfcn.h.
MS_BIND = 4096
RTLD_DI_SERINFO = 4
RTLD_DI_SERINFOSIZE = 5
libc = ctypes.CDLL(None, use_errno=True)


class SearchFolder(ctypes.Structure):
    """Dl_serpath, of dlfcn.h."""

    _fields_ = (("name", ctypes.c_char_p), ("flags", ctypes.c_uint))


class SearchInfo(ctypes.Structure):
    """Dl_serinfo, of dlfcn.h, with room for the folders and their names."""

    _fields_ = (("size", ctypes.c_size_t), ("count", ctypes.c_uint), ("folders", SearchFolder * 20_000))


def hide(folders, libraries):
    """Cover each folder with an empty one, and each library with an empty file."""
    for library in libraries:
        assert libc.mount(b"/dev/null", library.encode(), None, MS_BIND, None) == 0, library
    for folder in folders:
        assert libc.mount(b"none", folder.encode(), b"tmpfs", 0, None) == 0, folder


def in_child(function, *arguments):
    """Call a function in a forked process, and return its result, or None if the process dies."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(SECONDS_FOR_AN_IMPORT)
            with open(writer, "w") as pipe:
                print(json.dumps(function(*arguments)), file=pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        answer = pipe.readline()
    os.waitpid(child, 0)
    return json.loads(answer or "null")


def error_of(function, argument):
    """Call a function, and return the text of its exception and of those that led to it, or an empty string."""
    try:
        function(argument)
    except BaseException as error:  # a package may exit when it finds no GPU
        texts = []
        cause = error
        while cause:
            texts.append(f"{type(cause).__name__}: {cause}")
            cause = cause.__cause__ or cause.__context__
        return " <- ".join(texts)
    return ""


def list_mapped():
    """Return the files that this process has loaded."""
    with open("/proc/self/maps") as maps:
        return {line.split(maxsplit=5)[-1].strip() for line in maps}


def module_name_of(path):
    """Return the dotted name under which Python imports a binary, or an empty string if it is no extension module."""
    relative = os.path.relpath(path, SITE_PACKAGES)
    name = os.path.join(os.path.dirname(relative), os.path.basename(relative).partition(".")[0]).replace("/", ".")
    if all(map(str.isidentifier, name.split("."))) and contains(path, f"PyInit_{name.rpartition('.')[2]}"):
        return name
    return ""


def contains(path, text):
    """Return whether a file has this text."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text.encode()) >= 0


def list_openable(path):
    """Return the environment's libraries that a loaded binary names, and that ld.so would find if it opened them."""
    handle = ctypes.c_void_p(ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_LAZY)._handle)
    info = SearchInfo()
    libc.dlinfo(handle, RTLD_DI_SERINFOSIZE, ctypes.byref(info))
    libc.dlinfo(handle, RTLD_DI_SERINFO, ctypes.byref(info))
    names = set()
    for entry in info.folders[: info.count]:
        folder = os.path.realpath(entry.name.decode())
        if folder.startswith(sys.prefix) and os.path.isdir(folder):
            names.update(name for name in os.listdir(folder) if name.startswith("lib") and ".so" in name)
    with open(path, "rb") as file:
        named = set(re.findall(rb"lib[\w+-]+", file.read(200 << 20)))  # of a huge file, only the first 200 MB
    return sorted(name for name in names if name.partition(".")[0].encode() in named)


def load(path, binaries):
    """Load one binary as its users would. Return the error, and what each binary that is then loaded could open."""
    error = ""
    if module := module_name_of(path):
        error = error_of(importlib.import_module, module)
    if path not in list_mapped() and not LOADER_ERROR.search(error):
        error = error_of(ctypes.CDLL, path)
    if "executable" in error and "stack" not in error:  # it is a program
        listing = subprocess.run(["ldd", "-r", path], capture_output=True, text=True, check=False)
        missing = re.findall(r".*(?:not found|too short|undefined symbol).*", listing.stdout + listing.stderr)
        return {"error": " ".join(missing), "loaded": {} if missing else {path: []}}
    return {"error": error, "loaded": describe_loaded(binaries)}


def describe_loaded(binaries):
    """Return what each of these binaries could open, for those that are loaded."""
    return {path: list_openable(path) for path in list_mapped().intersection(binaries)}


def load_as_plugins(paths):
    """Load libraries as a program loads its plugins, again and again until no more load. Return those that did."""
    loaded = []
    while more := [path for path in paths if path not in loaded and not error_of(open_globally, path)]:
        loaded += more
    return loaded


def open_globally(path):
    """Load a library, and let later ones use its symbols."""
    ctypes.CDLL(path, os.RTLD_GLOBAL)


def nvrtc_fails():
    """Return whether an NVRTC that is loaded cannot compile a kernel."""
    for path in list_mapped():
        if re.search(r"/libnvrtc(-[0-9a-f]+)?\.so", path):
            nvrtc = ctypes.CDLL(path)
            program = ctypes.c_void_p()
            nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", b"k.cu", 0, None, None)
            if nvrtc.nvrtcCompileProgram(program, 0, None):
                return True
    return False


def call_load_library(module):
    """Call a package's `load_library`, which is how users load a wheel that holds only libraries, as RAPIDS' do."""
    sys.modules[module].load_library()


def probe(modules, binaries):
    """Import the modules, and then load each binary that nothing has loaded yet, extension modules first.

    In the answer, `at_import` lists the binaries that the imports loaded. `loaded` maps each binary that loads at all
    to the libraries that it could open. `plugins` are those that load only after the wheel's other libraries.
    """
    import_errors = {module: error_of(importlib.import_module, module) for module in modules}
    loaded = describe_loaded(binaries)
    at_import = sorted(loaded)
    for module in modules:
        error_of(call_load_library, module)  # most have none
    loaded |= describe_loaded(binaries)
    errors = {}
    for path in sorted(binaries, key=lambda path: not module_name_of(path)):
        if path not in loaded:
            outcome = in_child(load, path, set(binaries) - set(loaded)) or {"error": "it crashed", "loaded": {}}
            loaded |= outcome["loaded"]
            errors[path] = outcome["error"]
    load_errors = {path: error for path, error in errors.items() if path not in loaded}
    plugins = in_child(load_as_plugins, [path for path in binaries if not module_name_of(path)]) or []
    return {
        "import_errors": import_errors,
        "at_import": at_import,
        "loaded": loaded,
        "load_errors": load_errors,
        "nvrtc_fails": in_child(nvrtc_fails) is not False,  # None is a crash, which counts as failing
        "plugins": [path for path in plugins if path in load_errors],
    }


def main(request_path, answer_path):
    """Answer one request."""
    with open(request_path) as file:
        request = json.load(file)
    hide(request["folders"], request["libraries"])
    answer = in_child(probe, request["modules"], request["binaries"])
    if answer is None:
        answer = in_child(probe, [], request["binaries"])
        answer["import_errors"] = dict.fromkeys(request["modules"], "it crashed")
    with open(answer_path, "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
