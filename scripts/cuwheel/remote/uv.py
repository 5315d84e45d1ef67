"""Run uv with the user's sources, whether they were set for cuwheel, for uv or for pip."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from cuwheel.config.index_options import IndexOptions
from cuwheel.errors import InputError, MachineError
from cuwheel.remote import constraints, pipconfig
from cuwheel.util import process
from cuwheel.util.redaction import redact
from cuwheel.util.text import is_utf16

_TRUE = ("1", "true", "yes", "on")


class UnresolvableError(MachineError):
    """uv found no set of versions that fits."""


@dataclass(frozen=True)
class Sources:
    indexes: tuple[str, ...]  # in the order of preference
    links: tuple[str, ...]
    first_wins: bool  # uv takes a package from the first index that has it; pip looks in all


class Uv:
    def __init__(self, options: IndexOptions) -> None:
        self.options = options
        self.program = find_uv_bin()
        self.pip = pipconfig.read()
        self.no_index = options.no_index or self.pip.get("no-index", "").lower() in _TRUE
        self.offline = self.no_index or os.environ.get("UV_OFFLINE", "").lower() in _TRUE  # uv may use its own cache
        for link in options.find_links:
            if "://" not in link and not os.path.exists(link):
                raise InputError(f"--find-links {link}: there is no such folder")
        self.constraints = [line for path in options.constraint for line in constraints.read(Path(path))]

    @cached_property
    def variables(self) -> dict[str, str]:
        """What to add to the environment. Addresses travel here, so that no password is on a command line."""
        pip, options = self.pip, self.options
        from_pip = {
            "UV_DEFAULT_INDEX": "" if "UV_INDEX_URL" in os.environ else pip.get("index-url", ""),
            "UV_EXTRA_INDEX_URL": " ".join(pip.get("extra-index-url", "").split()),
            "UV_INDEX_STRATEGY": "unsafe-best-match" if "extra-index-url" in pip else "",
            "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
            "SSL_CERT_FILE": pip.get("cert", os.environ.get("REQUESTS_CA_BUNDLE", "")),
            "SSL_CLIENT_CERT": pip.get("client-cert", ""),
            "HTTPS_PROXY": pip.get("proxy", ""),
            "HTTP_PROXY": pip.get("proxy", ""),
            "UV_HTTP_TIMEOUT": pip.get("timeout", pip.get("default-timeout", "")).partition(".")[0],
            "UV_CACHE_DIR": str(options.cache.root / "uv"),
            "UV_LINK_MODE": "hardlink",
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_PROJECT": Path.cwd().anchor if is_utf16(Path("pyproject.toml")) else "",  # uv would stop at it
        }
        from_flags = {"UV_DEFAULT_INDEX": options.index_url, "UV_INDEX": " ".join(options.extra_index_url)}
        variables = {key: value for key, value in from_pip.items() if value and key not in os.environ}
        return variables | {key: value for key, value in from_flags.items() if value}

    @cached_property
    def source_flags(self) -> list[str]:
        inherited = [link for link in self.pip.get("find-links", "").split() if "://" in link or os.path.exists(link)]
        links = [link if "://" in link else os.path.abspath(link) for link in (*self.options.find_links, *inherited)]
        return [*(f"--find-links={link}" for link in links), *(["--no-index"] if self.no_index else [])]

    @cached_property
    def sources(self) -> Sources:
        """Where uv would look, its own configuration files included."""
        lines = [
            line.split(maxsplit=1) for line in self.compile([], "--emit-index-url", "--emit-find-links").splitlines()
        ]
        found = {
            flag: [line[1] for line in lines if line[:1] == [flag]]
            for flag in ("--index-url", "--extra-index-url", "--find-links")
        }
        indexes = () if self.offline else (*found["--extra-index-url"], *found["--index-url"])
        strategy = (self.variables | os.environ).get("UV_INDEX_STRATEGY", "first-index")
        return Sources(indexes, tuple(found["--find-links"]), strategy == "first-index")

    def compile(self, requirements: list[str], *flags: str, files: Mapping[str, str] | None = None) -> str:
        """`uv pip compile`. `files` maps a flag, such as --excludes, to the text of its file."""
        with self.options.cache.scratch() as folder:
            command = [self.program, "pip", "compile", "-", "--quiet", "--no-header", "--no-build", "--color=never"]
            command.append(f"--python={sys.executable}")  # there may be none on PATH
            for flag, text in (files or {}).items():
                (folder / flag).write_text(text, "utf-8")
                command.append(f"{flag}={(folder / flag).as_uri()}")
            done = subprocess.run(
                [*command, *self.source_flags, *flags],
                input="\n".join(requirements),
                env=os.environ | self.variables,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        if done.returncode:
            reason = redact(" ".join(re.sub(r"[\u00d7\u2500-\u25ff]", "", done.stderr).split()))
            reason = reason or f"uv {process.ProcessResult(done.returncode, '').ending}"
            raise (UnresolvableError if "No solution found" in reason else MachineError)(reason.removeprefix("error: "))
        return done.stdout

    def create_environment(self, folder: Path, base_python: str) -> None:
        outcome = self.run("venv", "--no-project", "--python", base_python, folder, sources=False)
        if outcome.code:
            raise MachineError(f"a virtual environment could not be made:\n{outcome.tail(8)}")

    def run(
        self,
        *arguments: str | Path,
        env: Mapping[str, str] | None = None,
        sources: bool = True,
        on_line: Callable[[str], None] | None = None,
    ) -> process.ProcessResult:
        command = [self.program, *arguments, "--color=never", *(self.source_flags if sources else ())]
        return process.run(command, env=dict(env or os.environ) | self.variables, on_line=on_line)
