"""Run uv with the user's package sources, whether they were set for cuwheel, for uv or for pip.

uv is given a file of settings that is written for each call, and it reads no other. Logins go into its environment, so
that no password is on a command line or on the disk.

Here a "link" is a folder or a page of --find-links. `_files` is the merged settings of uv's own configuration files.

A failure of uv is a MachineError, the error for a tool, the network or the disk.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.errors import MachineError
from cuwheel.remote import constraints, pipconfig, uv_log, uv_settings
from cuwheel.remote.http import ServerError, system_ca_bundle
from cuwheel.remote.logins import Logins
from cuwheel.remote.sources import PackageSources, list_indexes, list_links, login_variables
from cuwheel.remote.urls import as_url, credentials_in, is_remote, without_credentials
from cuwheel.remote.uv_log import UvLog
from cuwheel.remote.uv_settings import TomlTable
from cuwheel.util import process
from cuwheel.util.redaction import redact
from cuwheel.util.text import is_true, is_utf16
from cuwheel.util.threads import on_interrupt, raise_if_interrupted

NO_SOLUTION = "No solution found"  # in uv's error for requirements that cannot be met
_DECORATION = re.compile(r"[\u00d7\u2500-\u25ff]")  # the crosses, lines and arrows that uv draws in its errors
# The keys of an index that say where it is and how to get there. Another one is `exclude-newer`.
_INDEX_KEYS = ("name", "url", "default", "explicit", "format", "authenticate", "ignore-error-codes", "cache-control")


class UnresolvableError(MachineError):
    """No set of versions fits the requirements."""


@dataclass
class UvOverrides:
    """What uv is told outright in one call, so that it does not depend on what it gets from an index."""

    page: str = ""  # the HTML of one more page for --find-links
    metadata: list[TomlTable] = field(default_factory=list)  # for uv's setting `dependency-metadata`
    stale_packages: set[str] = field(default_factory=set)  # uv must not use the pages of these that it has cached
    absent_on_403: frozenset[str] = frozenset()  # uv goes on to the next index if one of these answers 403


class UvOutcome(NamedTuple):
    """How a command of `uv pip` ended."""

    code: int
    stdout: str  # only of `compile`
    log: UvLog

    @property
    def is_unresolvable(self) -> bool:
        """Return whether uv found no set of versions that fits."""
        return self.code != 0 and NO_SOLUTION in self.log.message


class Uv:
    """The uv program, set up with the user's sources. The constructor validates them, and the constraints files."""

    def __init__(self, options: PackageSourceOptions) -> None:
        self.options = options
        self._program = find_uv_bin()
        self._pip_settings = pipconfig.read()
        self._files = uv_settings.read_files()
        self._indexes = list_indexes(options, self._pip_settings, self._files)
        self._links = list_links(options, self._pip_settings, self._files)
        self.no_index = options.no_index or is_true(self._pip_settings.get("no-index", ""))
        self.no_index = self.no_index or self._files.get("no-index") is True
        has_no_network = is_true(os.environ.get("UV_OFFLINE", str(self._files.get("offline"))))
        self.offline = self.no_index or has_no_network  # uv may still use its own cache
        # --no-index still allows fetching if a --find-links location is a URL.
        self.uses_network = not has_no_network and (not self.no_index or any(map(is_remote, self._links)))
        self.constraints = [line for path in options.constraint for line in constraints.read(Path(path))]

    @cached_property
    def variables(self) -> dict[str, str]:
        """Return the settings for the network and the cache, under uv's names, that the environment lacks."""
        defaults = {
            **self._pip_settings_as_variables(),
            **self._certificate_variables(),
            "UV_CACHE_DIR": str(self.options.cache.root / "uv"),
            "UV_LINK_MODE": "hardlink",
            "UV_PYTHON_DOWNLOADS": "never",
        }
        insecure_hosts = [*defaults["UV_INSECURE_HOST"].split(), *self._files.get("allow-insecure-host", ())]
        defaults["UV_INSECURE_HOST"] = " ".join(map(str, insecure_hosts))
        for key in ("index-strategy", "keyring-provider", "http-proxy", "https-proxy"):
            name = key.upper().replace("-", "_")
            if not key.endswith("-proxy"):
                name = f"UV_{name}"
            defaults[name] = defaults.get(name) or str(self._files.get(key, ""))
        return {name: value for name, value in defaults.items() if value and name not in os.environ}

    @cached_property
    def sources(self) -> PackageSources:
        """Return where uv looks."""
        indexes = []
        if not self.offline:
            indexes = [index["url"] for index in self._indexes if not index.get("explicit")]
            if not any(index.get("default") for index in self._indexes):
                indexes.append(self._ask_for_builtin_index())
        strategy = (self.variables | os.environ).get("UV_INDEX_STRATEGY", "first-index")
        flat_indexes = frozenset(index["url"] for index in self._indexes if index.get("format") == "flat")
        return PackageSources(tuple(indexes), tuple(self._links), strategy == "first-index", flat_indexes)

    @property
    def sources_identity(self) -> list[str]:
        """Return the configured sources without their logins, for use in a key."""
        return [without_credentials(url) for url in (*(index["url"] for index in self._indexes), *self._links)]

    @cached_property
    def logins(self) -> Logins:
        """Return the logins of all indexes, pages and mirrors."""
        indexes = [index["url"] for index in self._indexes]
        mirrors = (self.options.mirror, self.options.conda_channel, self.options.torch_index_url)
        return Logins(os.environ | self.variables, indexes, (*self._links, *mirrors), self._read_stored_login)

    def compile(
        self, requirements: list[str], *flags: str, files: Mapping[str, str], corrections: UvOverrides
    ) -> UvOutcome:
        """Run `uv pip compile`. `files` maps a flag, such as --excludes, to the text of its file."""
        command = [self._program, "pip", "compile", "-", "--quiet", "--no-header", "--no-build", *flags]
        command.append(f"--python={sys.executable}")  # there may be none on PATH
        with self._configured(corrections=corrections, files=files) as (more_flags, env):
            completed = _run_with_input([*command, *more_flags], "\n".join(requirements), env | uv_log.VARIABLES)
        return UvOutcome(completed.returncode, completed.stdout, UvLog.parse(completed.stderr))

    def install(self, *arguments: str, files: Mapping[str, str], corrections: UvOverrides) -> UvOutcome:
        """Run `uv pip install` as a wheel's user would. `files` is as for `compile`."""
        with self._configured(corrections=corrections, files=files) as (flags, env):
            finished = process.run([self._program, "pip", "install", *arguments, *flags], env=env | uv_log.VARIABLES)
        return UvOutcome(finished.code, "", UvLog.parse(finished.output))

    def create_environment(self, folder: Path, base_python: str) -> None:
        """Make an empty virtual environment."""
        outcome = self.run("venv", "--no-project", "--python", base_python, folder)
        if outcome.code:
            raise MachineError(f"a virtual environment could not be made:\n{outcome.tail(8)}")

    def run(self, *arguments: str | Path) -> process.ProcessResult:
        """Run a command of uv that resolves nothing."""
        with self._configured() as (flags, env):
            return process.run([self._program, *arguments, *flags], env=env)

    def run_for_build(
        self,
        *arguments: str | Path,
        env: Mapping[str, str],
        on_line: Callable[[str], None],
        pages: Sequence[str] = (),
        timeout: float | None = None,
    ) -> process.ProcessResult:
        """Run a command with the project's settings for its build, and with more `pages` for --find-links."""
        with self._configured(build_env=env, pages=pages) as (flags, variables):
            return process.run([self._program, *arguments, *flags], env=variables, on_line=on_line, timeout=timeout)

    @contextlib.contextmanager
    def _configured(
        self,
        build_env: Mapping[str, str] | None = None,
        pages: Sequence[str] = (),
        corrections: UvOverrides | None = None,
        files: Mapping[str, str] | None = None,
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Write the files for one call of uv, and yield its flags and its environment."""
        for_build = build_env is not None
        corrections = corrections or UvOverrides()
        keys = (*uv_settings.CONNECTION_KEYS, *(uv_settings.BUILD_KEYS if for_build else ()))
        settings = {key: self._files[key] for key in keys if key in self._files}
        settings["no-index"] = self.no_index
        settings["index"], index_logins = self._describe_indexes(for_build, corrections)
        if corrections.metadata:
            settings["dependency-metadata"] = corrections.metadata

        env = uv_settings.filter_variables(build_env or os.environ, for_build) | self.variables | index_logins
        # The file system's root as the project keeps uv from reading the working folder's pyproject.toml.
        if not for_build or is_utf16(Path("pyproject.toml")):  # uv would stop at a file in UTF-16
            env["UV_PROJECT"] = Path.cwd().anchor
        links = [*self._links, *map(as_url, pages)]
        with self.options.cache.scratch() as folder:
            (folder / "uv.toml").write_text(uv_settings.to_toml(settings), "utf-8")
            flags = ["--color=never", f"--config-file={folder / 'uv.toml'}"]
            flags += [f"--refresh-package={package}" for package in sorted(corrections.stale_packages)]
            for flag, text in (files or {}).items():
                (folder / flag).write_text(text, "utf-8")
                flags.append(f"{flag}={(folder / flag).as_uri()}")
            if corrections.page:
                (folder / "links.html").write_text(corrections.page, "utf-8")
                links.append((folder / "links.html").as_uri())
            env |= _trust_pips_bundle(env, folder)
            if links:
                env["UV_FIND_LINKS"] = ",".join(link.replace(",", "%2C") for link in links)
            yield flags, env

    def _describe_indexes(self, for_build: bool, corrections: UvOverrides) -> tuple[list[TomlTable], dict[str, str]]:
        """Return the value of uv's setting `index`, and the variables that hold the logins of its entries."""
        # A source must stay anonymous if it has no login, and uv would lend it that of another on its server.
        # An index that is `explicit` is never searched. Such an entry only keeps other logins from a page.
        pages = [{"url": link, "explicit": True} for link in self._links if self.logins.must_stay_anonymous(link)]
        tables = []
        variables = {}
        for number, index in enumerate((*self._indexes, *pages)):
            table = {key: value for key, value in index.items() if for_build or key in _INDEX_KEYS}
            table.setdefault("name", f"cuwheel-{number}")
            table["url"] = without_credentials(index["url"])
            for name, value in zip(login_variables(str(table["name"])), credentials_in(index["url"]), strict=True):
                if value:
                    variables[name] = value
            if self.logins.must_stay_anonymous(index["url"]):
                table.setdefault("authenticate", "never")
            if index["url"] in corrections.absent_on_403:
                table.setdefault("ignore-error-codes", [HTTPStatus.FORBIDDEN.value])
            tables.append(table)
        return tables, variables

    def _ask_for_builtin_index(self) -> str:
        """Return the URL of the index that uv uses if none is set."""
        command = [self._program, "pip", "compile", "-", "--no-config", "--emit-index-url", "--no-header", "--quiet"]
        env = uv_settings.filter_variables(os.environ, for_build=False) | self.variables
        completed = _run_with_input([*command, f"--python={sys.executable}", f"--project={Path.cwd().anchor}"], "", env)
        if completed.returncode:
            raise compile_error(UvOutcome(completed.returncode, "", UvLog(completed.stderr)))
        return completed.stdout.split()[-1]

    def _read_stored_login(self, source: str) -> str | None:
        """Return the login that `uv auth login` stored for a source, as a header's value, or None."""
        command = [self._program, "auth", "helper", "--protocol=bazel", "get", "--no-config"]
        env = uv_settings.filter_variables(os.environ, for_build=False) | self.variables
        completed = _run_with_input(command, json.dumps({"uri": source}), env)
        with contextlib.suppress(ValueError, LookupError):
            return str(json.loads(completed.stdout)["headers"]["Authorization"][0])
        return None

    def _pip_settings_as_variables(self) -> dict[str, str]:
        """Return pip's settings under uv's names for them. An unset value is an empty string."""
        pip = self._pip_settings
        timeout = pip.get("timeout", pip.get("default-timeout", ""))
        variables = {
            "UV_INSECURE_HOST": pip.get("trusted-host", ""),
            "SSL_CLIENT_CERT": pip.get("client-cert", ""),
            "HTTPS_PROXY": pip.get("proxy", ""),
            "HTTP_PROXY": pip.get("proxy", ""),
            "UV_HTTP_TIMEOUT": timeout.partition(".")[0],  # uv takes whole seconds
        }
        if "extra-index-url" in pip:
            variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip chooses among several indexes
        if pip.get("keyring-provider", "disabled") != "disabled":
            variables["UV_KEYRING_PROVIDER"] = "subprocess"  # the only way that uv has
        return variables

    def _certificate_variables(self) -> dict[str, str]:
        """Return the variables that make uv trust the system's store, and that name any bundle of pip's."""
        if pips_bundle := self._pip_settings.get("cert") or os.environ.get("REQUESTS_CA_BUNDLE"):
            return {"PIP_CERT": pips_bundle}
        is_chosen = "UV_NATIVE_TLS" in os.environ or "native-tls" in self._files or "system-certs" in self._files
        if is_chosen or (sys.platform == "linux" and not system_ca_bundle()):  # uv then has its own list
            return {}
        return {"UV_SYSTEM_CERTS": "1"}


def compile_error(outcome: UvOutcome) -> MachineError:
    """Return the error for a failed `uv pip compile`, with uv's explanation on one line."""
    reason = redact(" ".join(_DECORATION.sub("", outcome.log.message).split())).removeprefix("error: ")
    if not reason:
        return MachineError(f"uv {process.ProcessResult(outcome.code, '').ending}")
    if outcome.is_unresolvable:
        return UnresolvableError(reason)
    return ServerError(reason)


def _trust_pips_bundle(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return the variables with which uv trusts PIP_CERT besides the system's store, as pip does."""
    pips_bundle = env.get("PIP_CERT", "")
    if os.path.isdir(pips_bundle):
        return {"SSL_CERT_DIR": os.pathsep.join(filter(None, [pips_bundle, env.get("SSL_CERT_DIR")]))}
    if not os.path.isfile(pips_bundle):
        return {}
    bundles = dict.fromkeys(filter(os.path.isfile, [pips_bundle, env.get("SSL_CERT_FILE") or system_ca_bundle()]))
    (folder / "bundle.pem").write_bytes(b"\n".join(Path(bundle).read_bytes() for bundle in bundles))
    return {"SSL_CERT_FILE": str(folder / "bundle.pem")}  # uv then trusts nothing else


def _run_with_input(command: list[str], text: str, env: Mapping[str, str]) -> "subprocess.CompletedProcess[str]":
    """Run a program to its end. Ctrl-C ends it, also if this is not the main thread."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, encoding="utf-8", errors="replace"
    ) as child:
        try:
            with on_interrupt(child.kill):
                stdout, stderr = child.communicate(text)
        finally:
            child.kill()
    raise_if_interrupted()
    return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)
