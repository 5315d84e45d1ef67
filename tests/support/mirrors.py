"""Make folders that are laid out as NVIDIA's download server or a conda channel is, and serve them on loopback.

On NVIDIA's server, which cuwheel calls `redist`, a JSON manifest lists the archives of each CUDA release.

An archive's `members` map each file's name to its content: bytes, text, a `Path` to read, or a `Symlink`.
"""

import hashlib
import http.server
import io
import json
import re
import tarfile
import zipfile
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

FAKE_NVCC = "#!/bin/sh\necho 'Cuda compilation tools, release {0}, V{0}.1'\n"  # to format with a version such as 12.6


class Symlink(NamedTuple):
    """A member of a tar archive that is a symbolic link."""

    target: str


def make_tar(top_folder, members, compression="xz"):
    """Return a tar archive with its members under one folder. An absolute name is left as it is."""
    options = {}
    if compression == "xz":
        options["preset"] = 0  # the fastest
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{compression}", **options) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name if name.startswith("/") else f"{top_folder}/{name}")
            info.mode = 0o755 if "bin/" in name else 0o644
            if isinstance(content, Symlink):
                info.type = tarfile.SYMTYPE
                info.linkname = content.target
                archive.addfile(info)
            else:
                data = _to_bytes(content)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def _to_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    if isinstance(content, str):
        return content.encode()
    return content


def make_zip(top_folder, members):
    """Return a zip archive with its members under one folder."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{top_folder}/{name}", content)
    return stream.getvalue()


def make_conda_channel(folder, subdir, version, packages):
    """Make a channel of one CUDA release. `packages` maps each name to its members and the names that it depends on."""
    minor = version.rpartition(".")[0]
    subdir_folder = Path(folder, subdir)
    subdir_folder.mkdir(parents=True, exist_ok=True)
    records = _write_conda_package(subdir_folder, "cuda-version", minor, members={}, depends=[])
    for name, (members, depends) in packages.items():
        records |= _write_conda_package(subdir_folder, name, version, members, [f"cuda-version {minor}.*", *depends])

    _write_repodata(subdir_folder, records)
    _write_repodata(Path(folder, "noarch"), {})
    return folder


def _write_conda_package(subdir_folder, name, version, members, depends):
    """Write a package, and return its entry for repodata.json."""
    filename = f"{name}-{version}-0.tar.bz2"
    index = {"name": name, "version": version, "build": "0", "build_number": 0}
    info = {"info/index.json": json.dumps(index), "info/files": "\n".join(members)}  # which an install needs
    content = make_tar(".", {**members, **info}, "bz2")
    (subdir_folder / filename).write_bytes(content)
    record = {
        "name": name,
        "version": version,
        "build": "0",
        "build_number": 0,
        "depends": depends,
        "subdir": subdir_folder.name,
        "sha256": hashlib.sha256(content).hexdigest(),
        "size": len(content),
    }
    return {filename: record}


def _write_repodata(subdir_folder, records):
    subdir_folder.mkdir(exist_ok=True)
    repodata = {"info": {"subdir": subdir_folder.name}, "packages": records}
    (subdir_folder / "repodata.json").write_text(json.dumps(repodata))


def publish(folder, release, packages, platform="linux-x86_64", variant=None):
    """Write archives as NVIDIA does, add them to a release's manifest, and return the folder.

    `packages` maps each name to its version and its members. An add-on such as cuDNN has a `variant` for each CUDA
    major, such as `cuda12`. The manifest gets some keys that cuwheel does not know, and must ignore.
    """
    manifest_path = Path(folder, f"redistrib_{release}.json")
    manifest = {"release_date": "2026-01-01", "later": [1]}
    if manifest_path.exists():
        manifest = json.loads(manifest_path.read_text())

    for name, (version, members) in packages.items():
        label = f"{version}_{variant}" if variant else version
        archive = _write_redist_archive(folder, name, platform, label, members)
        package = manifest.setdefault(name, {"name": name, "version": version, "unknown": {"key": 1}})
        if variant:
            package.setdefault(platform, {})[variant] = archive
        else:
            package[platform] = archive
    manifest_path.write_text(json.dumps(manifest))
    return Path(folder)


def _write_redist_archive(folder, name, platform, version_label, members):
    """Write one of NVIDIA's archives, and return its entry for the manifest."""
    stem = f"{name}-{platform}-{version_label}-archive"
    members = {"LICENSE": "Terms.", **members}
    if platform.startswith("windows"):
        relative_path = f"{name}/{platform}/{stem}.zip"
        content = make_zip(stem, members)
    else:
        relative_path = f"{name}/{platform}/{stem}.tar.xz"
        content = make_tar(stem, members)
    path = Path(folder, relative_path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return {"relative_path": relative_path, "sha256": hashlib.sha256(content).hexdigest(), "size": str(len(content))}


def publish_small_toolkit(folder, release="12.6.3", padding=b"", **more_packages):
    """Publish a tiny toolkit with the files by which cuwheel recognises one. `padding` is the content of libcudart."""
    major, minor_number, _ = release.split(".")
    minor = f"{major}.{minor_number}"
    version = f"{minor}.1"
    cudart_members = {
        "include/cuda_runtime.h": "",
        "include/cuda.h": "CUresult CUDAAPI cuInit(unsigned);",
        f"lib/libcudart.so.{version}": padding,
        f"lib/libcudart.so.{major}": Symlink(f"libcudart.so.{version}"),
    }
    packages = {
        "cuda_nvcc": (version, {"bin/nvcc": FAKE_NVCC.format(minor)}),
        "cuda_cudart": (version, cudart_members),
        "cuda_cccl": (version, {"include/thrust/version.h": ""}),
    }
    return publish(folder, release, packages | more_packages)


def make_handler(folder, requests, intercept=None, lists_folders=True):
    """Return a class of HTTP handler that serves a folder's files, with ranges as in RFC 9110.

    Each request's file name and Range header are appended to `requests`. `intercept` is called first with the handler,
    and returns true if it has answered the request itself.
    """

    class Handler(http.server.BaseHTTPRequestHandler):
        @property
        def file(self):
            """Return the file or folder that is asked for."""
            return Path(folder, self.path.lstrip("/"))

        def do_GET(self):
            requests.append((self.path.rpartition("/")[2], self.headers.get("Range")))
            if intercept and intercept(self):
                return
            if self.file.is_file():
                self.send_file()
            elif not self.file.is_dir():
                self.answer(HTTPStatus.NOT_FOUND)
            elif lists_folders:
                page = "".join(f"<a href='{path.name}'>{path.name}</a>" for path in self.file.iterdir())
                self.answer(HTTPStatus.OK, page.encode())
            else:
                self.answer(HTTPStatus.FORBIDDEN)

        def send_file(self, drop_after=None):
            """Answer with the file, or with the range of it that is asked for. Return True."""
            content = self.file.read_bytes()
            byte_range = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            if byte_range is None:
                return self.answer(HTTPStatus.OK, content, drop_after=drop_after)
            first = int(byte_range[1])
            last = int(byte_range[2] or len(content) - 1)
            if first >= len(content):
                return self.answer(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
            headers = {"Content-Range": f"bytes {first}-{last}/{len(content)}"}
            return self.answer(HTTPStatus.PARTIAL_CONTENT, content[first : last + 1], headers, drop_after)

        def answer(self, status, body=b"", headers=None, drop_after=None):
            """Send a response, and return True. With `drop_after`, only so many bytes of the promised body come."""
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            for name, value in (headers or {}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body[:drop_after])
            return True

        def log_message(self, *_):
            pass

    return Handler
