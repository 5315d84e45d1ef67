"""Locks, files and child processes, on whichever system runs this. test_windows.py runs it under Wine."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from cuwheel.remote import pipconfig
from cuwheel.results import Toolkit
from cuwheel.storage import files, locks
from cuwheel.storage.cache import Cache
from cuwheel.util import process
from tests.support.kit import ROOT

pytestmark = pytest.mark.portable
WINDOWS = sys.platform == "win32"
PYTHON = (process.base_python(), "-I", "-S", "-c")
IMPORTS = f"import pathlib, sys, time; sys.path.insert(0, {str(ROOT / 'scripts')!r})\n"
IMPORTS += "from cuwheel.storage import files; from cuwheel.util import process\n"
HOLD = IMPORTS + "with files.locked(pathlib.Path('lock'), {}):\n open('held', 'w').close(); time.sleep(60)"


def soon(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_free():
    with locks.try_locked(Path("lock")) as free:
        return free


@contextlib.contextmanager
def started(code, until="held"):
    with subprocess.Popen([*PYTHON, code]) as child:
        try:
            assert soon(Path(until).exists)
            yield child
        finally:
            child.kill()


def test_a_shared_lock_admits_its_like_and_dies_with_its_holder():
    with started(HOLD.format(True)):
        with locks.locked(Path("lock"), shared=True):
            assert not is_free()
        assert not is_free()
    assert soon(is_free)


def test_a_shared_lock_waits_for_an_exclusive_one():
    with started(HOLD.format(False)) as holder:
        start = time.monotonic()
        threading.Timer(0.5, holder.kill).start()
        with locks.locked(Path("lock"), shared=True):
            assert time.monotonic() - start >= 0.45


def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path):
    (path := tmp_path / "wheel").write_text("old")
    threading.Timer(0.3, path.open("rb").close).start()
    with files.atomic_write(path) as stream:
        stream.write(b"new")
    assert (path.read_text(), os.listdir()) == ("new", ["wheel"])


def test_a_file_that_stays_open_is_named_unless_it_is_the_caches(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_RENAME_WAIT_SECONDS", 0.1)
    cache, record = Cache(tmp_path), Toolkit("13.0", "", "pypi", {})
    cache.put("shelf", "key", record)
    (path,) = tmp_path.glob("shelf/*")
    refusal = pytest.raises(PermissionError, match=r"has it open.*key\.json") if WINDOWS else contextlib.nullcontext()
    with path.open("rb"):
        cache.put("shelf", "key", record)
        with refusal, files.atomic_write(path) as stream:
            stream.write(path.read_bytes())
    assert (cache.get("shelf", "key", Toolkit), list(tmp_path.glob("shelf/*"))) == (record, [path])


def test_scratch_space_goes_whatever_is_in_it(tmp_path):
    with contextlib.ExitStack() as opened, Cache(tmp_path).scratch() as folder:
        (deep := files.long(folder.joinpath(*["a long name " + "x" * 40] * 6))).mkdir(parents=True)
        (deep / "read-only").touch(0o444)
        (deep / "read-only").chmod(0o444)
        opened.enter_context((folder / "in use").open("w"))
    assert [path.name for path in tmp_path.glob("tmp/*/*")] == ["in use"] * WINDOWS


@pytest.mark.parametrize("then", ["", "time.sleep(60)"], ids=["it exits", "it hangs"])
def test_a_daemon_ends_with_the_call(then):
    away = "creationflags=subprocess.DETACHED_PROCESS" if WINDOWS else "start_new_session=True"
    code = f"import os, subprocess, time; subprocess.Popen({[*PYTHON, HOLD.format(False)]}, {away})\n"
    code += f"while not os.path.exists('held'): time.sleep(0.02)\n{then}"
    outcome = process.run([*PYTHON, code], timeout=3 if then else 60, thorough=True)
    assert (outcome.timed_out, Path("held").exists(), soon(is_free)) == (bool(then), True, True)


def test_an_interrupted_call_ends_at_once_with_its_child():
    code = (
        IMPORTS
        + "import signal, threading\ndef interrupt():\n while not pathlib.Path('held').exists(): time.sleep(0.02)\n"
    )
    code += f" {'signal.raise_signal(' if WINDOWS else 'signal.pthread_kill(threading.main_thread().ident, '}2)\n"
    code += f"threading.Thread(target=interrupt).start(); process.run({[*PYTHON, HOLD.format(False)]})"
    done = subprocess.run([*PYTHON, code], capture_output=True, timeout=30, check=False)
    assert (b"KeyboardInterrupt" in done.stderr, soon(is_free)) == (True, True)


def test_a_crash_is_named():
    crash = "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)" if WINDOWS else "import os; os.abort()"
    said = "0xC0000005, for an access violation" if WINDOWS else f"signal {int(signal.SIGABRT)}"
    assert said in process.run([*PYTHON, crash]).ending
    assert process.run([*PYTHON, "raise SystemExit(3)"]).ending == "exited with 3"


def test_a_program_is_found_on_the_path_that_it_is_given(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    python = Path(process.base_python())
    env = os.environ | {"Path" if WINDOWS else "PATH": str(python.parent)}
    outcome = process.run([python.name.removesuffix(".exe"), "-c", "import os; print(os.environ['PATH'])"], env=env)
    assert outcome.output.strip().endswith(str(python.parent))


def test_output_is_text_whatever_its_bytes():
    assert process.run([*PYTHON, "print('\\xe9'); print('\\u4e16')"]).output == "\xe9\n\u4e16\n"
    code = "import sys; sys.stdout.buffer.write(b'\\xe9\\r\\n' + '\\u4e16\\n'.encode())"
    assert process.run([*PYTHON, code]).output == "\ufffd\n\u4e16\n"


def test_pips_settings_may_be_in_the_systems_code_page(tmp_path, monkeypatch):
    encoding = "mbcs" if WINDOWS else "utf-8"
    (tmp_path / "pip.ini").write_text("[global]\ncache-dir = caf\xe9", encoding)
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.ini")
    assert pipconfig.read()["cache-dir"] == "caf\xe9"
