"""Run uv with the user's package sources, whether they were set for cuwheel, for uv or for pip."""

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
from cuwheel.util.text import is_true, is_utf16

_DECORATION = re.compile(r"[\u00d7\u2500-\u25ff]")  # the crosses, lines and arrows that uv draws in its errors


class UnresolvableError(MachineError):
    """No set of versions fits the requirements."""


@dataclass(frozen=True)
class Sources:
    """The places where packages are looked for."""

    indexes: tuple[str, ...]  # in the order of preference
    links: tuple[str, ...]  # the folders and pages of --find-links
    first_wins: bool  # a package comes from the first index that has it, as in uv; pip looks in all


class Uv:
    """The uv program, set up with the user's sources. The constructor validates the constraints files."""

    def __init__(self, options: IndexOptions) -> None:
        self.options = options
        self._program = find_uv_bin()
        self._pip_settings = pipconfig.read()
        self.no_index = options.no_index or is_true(self._pip_settings.get("no-index", ""))
        self.offline = self.no_index or is_true(os.environ.get("UV_OFFLINE", ""))  # uv may still use its own cache
        for link in options.find_links:
            if not _is_url_or_exists(link):
                raise InputError(f"--find-links {link}: there is no such folder")
        self.constraints = [line for path in options.constraint for line in constraints.read(Path(path))]

    @cached_property
    def variables(self) -> dict[str, str]:
        """Return what to add to uv's environment. URLs go here, so that no password is on a command line."""
        defaults = {
            **self._pip_settings_as_variables(),
            "UV_CACHE_DIR": str(self.options.cache.root / "uv"),
            "UV_LINK_MODE": "hardlink",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        if is_utf16(Path("pyproject.toml")):  # uv would stop at it, so it is sent to look elsewhere
            defaults["UV_PROJECT"] = Path.cwd().anchor
        variables = {name: value for name, value in defaults.items() if value and name not in os.environ}
        if self.options.index_url:
            variables["UV_DEFAULT_INDEX"] = self.options.index_url
        if self.options.extra_index_url:
            variables["UV_INDEX"] = " ".join(self.options.extra_index_url)
        return variables

    @cached_property
    def sources(self) -> Sources:
        """Return where uv would look. uv itself is asked, so that its own configuration files count."""
        values: dict[str, list[str]] = {"--index-url": [], "--extra-index-url": [], "--find-links": []}
        for line in self.compile([], "--emit-index-url", "--emit-find-links").splitlines():
            flag, _, value = line.partition(" ")
            if flag in values:
                values[flag].append(value)
        indexes = (*values["--extra-index-url"], *values["--index-url"])
        if self.offline:
            indexes = ()
        strategy = (self.variables | os.environ).get("UV_INDEX_STRATEGY", "first-index")
        return Sources(indexes, tuple(values["--find-links"]), first_wins=strategy == "first-index")

    def compile(self, requirements: list[str], *flags: str, files: Mapping[str, str] | None = None) -> str:
        """Return the output of `uv pip compile`. `files` maps a flag, such as --excludes, to the text of its file."""
        command = [self._program, "pip", "compile", "-", "--quiet", "--no-header", "--no-build", "--color=never"]
        command.append(f"--python={sys.executable}")  # there may be none on PATH
        with self.options.cache.scratch() as folder:
            for flag, text in (files or {}).items():
                path = folder / flag
                path.write_text(text, "utf-8")
                command.append(f"{flag}={path.as_uri()}")
            completed = subprocess.run(
                [*command, *self._source_flags, *flags],
                input="\n".join(requirements),
                env=os.environ | self.variables,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        if completed.returncode:
            raise _compile_error(completed.returncode, completed.stderr)
        return completed.stdout

    def create_environment(self, folder: Path, base_python: str) -> None:
        """Make an empty virtual environment."""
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
        """Run any uv command. Give `sources=False` for a command that takes no --find-links or --no-index."""
        command = [self._program, *arguments, "--color=never"]
        if sources:
            command += self._source_flags
        return process.run(command, env=dict(env or os.environ) | self.variables, on_line=on_line)

    def _pip_settings_as_variables(self) -> dict[str, str]:
        """Return pip's settings under uv's names for them. An unset value is an empty string."""
        pip = self._pip_settings
        timeout = pip.get("timeout", pip.get("default-timeout", ""))
        variables = {
            "UV_EXTRA_INDEX_URL": " ".join(pip.get("extra-index-url", "").split()),
            "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
            "SSL_CERT_FILE": pip.get("cert", os.environ.get("REQUESTS_CA_BUNDLE", "")),
            "SSL_CLIENT_CERT": pip.get("client-cert", ""),
            "HTTPS_PROXY": pip.get("proxy", ""),
            "HTTP_PROXY": pip.get("proxy", ""),
            "UV_HTTP_TIMEOUT": timeout.partition(".")[0],  # uv takes whole seconds
        }
        if "UV_INDEX_URL" not in os.environ:  # uv's older name for the same
            variables["UV_DEFAULT_INDEX"] = pip.get("index-url", "")
        if "extra-index-url" in pip:
            variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip chooses among several indexes
        return variables

    @cached_property
    def _source_flags(self) -> list[str]:
        """Return --find-links for cuwheel's and pip's links, and --no-index if it is set."""
        pips_links = filter(_is_url_or_exists, self._pip_settings.get("find-links", "").split())
        flags = []
        for link in (*self.options.find_links, *pips_links):
            location = link if "://" in link else os.path.abspath(link)
            flags.append(f"--find-links={location}")
        if self.no_index:
            flags.append("--no-index")
        return flags


def _is_url_or_exists(link: str) -> bool:
    return "://" in link or os.path.exists(link)


def _compile_error(exit_code: int, stderr: str) -> MachineError:
    """Return the error for a failed `uv pip compile`, with uv's explanation on one line."""
    reason = redact(" ".join(_DECORATION.sub("", stderr).split())).removeprefix("error: ")
    if not reason:
        return MachineError(f"uv {process.ProcessResult(exit_code, '').ending}")
    if "No solution found" in reason:
        return UnresolvableError(reason)
    return MachineError(reason)
