"""Folders and loopback servers that are laid out as NVIDIA's download server is."""

import hashlib
import http.server
import io
import json
import re
import tarfile
import zipfile
from pathlib import Path

NVCC = "#!/bin/sh\necho 'Cuda compilation tools, release {0}, V{0}.1'\n"


def tar(top, members, compression="xz"):
    """A member's content is bytes, text or a file to read. `("->", target)` makes a link."""
    stream = io.BytesIO()
    with tarfile.open(
        fileobj=stream, mode=f"w:{compression}", **{"preset": 0} if compression == "xz" else {}
    ) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name if name.startswith("/") else f"{top}/{name}")
            if isinstance(content, tuple):
                info.type, info.linkname, data = tarfile.SYMTYPE, content[1], b""
            else:
                data = content.read_bytes() if isinstance(content, Path) else content
                data = data.encode() if isinstance(data, str) else data
            info.size, info.mode = len(data), 0o755 if "bin/" in name else 0o644
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def zipped(top, members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{top}/{name}", content)
    return stream.getvalue()


def channel(folder, subdir, version, packages):
    """A conda channel. `packages` maps each name to its members and to the names that it depends on."""
    records = {}
    for name, (members, depends) in {"cuda-version": ({}, None), **packages}.items():
        minor = version.rpartition(".")[0]
        own, needs = (minor, []) if depends is None else (version, [f"cuda-version {minor}.*", *depends])
        file, content = f"{name}-{own}-0.tar.bz2", tar(".", members, "bz2")
        Path(folder, subdir).mkdir(parents=True, exist_ok=True)
        Path(folder, subdir, file).write_bytes(content)
        records[file] = {"name": name, "version": own, "build": "0", "build_number": 0, "depends": needs}
        records[file] |= {"subdir": subdir, "sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}
    for name, listed in ((subdir, records), ("noarch", {})):
        Path(folder, name).mkdir(exist_ok=True)
        Path(folder, name, "repodata.json").write_text(json.dumps({"info": {"subdir": name}, "packages": listed}))
    return folder


def publish(folder, release, packages, platform="linux-x86_64", variant=None):
    """`packages` maps each name to its version and members."""
    path = Path(folder, f"redistrib_{release}.json")
    manifest = json.loads(path.read_text()) if path.exists() else {"release_date": "2026-01-01", "later": [1]}
    for name, (version, members) in packages.items():
        top = f"{name}-{platform}-{version}{f'_{variant}' if variant else ''}-archive"
        pack, suffix = (zipped, "zip") if platform.startswith("windows") else (tar, "tar.xz")
        content, relative = pack(top, {"LICENSE": "Terms.", **members}), f"{name}/{platform}/{top}.{suffix}"
        Path(folder, relative).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, relative).write_bytes(content)
        file = {"relative_path": relative, "sha256": hashlib.sha256(content).hexdigest(), "size": str(len(content))}
        entry = manifest.setdefault(name, {"name": name, "version": version, "unknown": {"key": 1}})
        entry[platform] = {**entry.get(platform, {}), variant: file} if variant else file
    path.write_text(json.dumps(manifest))
    return Path(folder)


def small(folder, release="12.6.3", padding=b"", **more):
    """A toolkit of a few bytes that has every mark of a real one."""
    minor = release.rpartition(".")[0]
    cudart = {
        "include/cuda_runtime.h": "",
        "include/cuda.h": "CUresult CUDAAPI cuInit(unsigned);",
        f"lib/libcudart.so.{minor}.1": padding,
        f"lib/libcudart.so.{minor[:2]}": ("->", f"libcudart.so.{minor}.1"),
    }
    packages = {
        "cuda_nvcc": (f"{minor}.1", {"bin/nvcc": NVCC.format(minor)}),
        "cuda_cudart": (f"{minor}.1", cudart),
        "cuda_cccl": (f"{minor}.1", {"include/thrust/version.h": ""}),
    }
    return publish(folder, release, packages | more)


def handler(folder, requests, mischief=lambda request: False, listing=True):
    """Serves files with ranges, as RFC 9110 has it. `mischief` may answer a request in its stead."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path.rpartition("/")[2], self.headers.get("Range")))
            path = Path(folder, self.path.lstrip("/"))
            if mischief(self):
                return
            if path.is_dir() and listing:
                self.answer(200, "".join(f"<a href='{one.name}'>{one.name}</a>" for one in path.iterdir()).encode())
            elif path.is_file():
                self.send_file()
            else:
                self.answer(403 if path.is_dir() else 404)

        def send_file(self, most=None):
            content = Path(folder, self.path.lstrip("/")).read_bytes()
            span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            if span is None:
                return self.answer(200, content, most=most)
            start, end = int(span[1]), int(span[2] or len(content) - 1)
            headers = {"Content-Range": f"bytes {start}-{end}/{len(content)}"}
            return self.answer(*((206, content[start : end + 1], headers, most) if start < len(content) else (416,)))

        def answer(self, status, body=b"", headers=None, most=None):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **(headers or {})}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body[:most])
            return True

        def log_message(self, *_):
            pass

    return Handler
