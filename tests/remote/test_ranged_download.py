"""Test that a big file is fetched over several connections, and still arrives if the server gets those wrong.

`serve` starts a local HTTP server with a handler class, and returns its `HOST:PORT`. `make_handler` makes such a class
for a folder. A handler's `answer` and `send_file` reply and return true, and `drop_after` cuts the reply off after that
many bytes.
"""

import hashlib
import random
import threading
from http import HTTPStatus

import pytest

from cuwheel.remote import http, ranged_download
from cuwheel.remote.download import DownloadProgress, DownloadSource, download
from cuwheel.remote.http import HttpClient, ServerError
from cuwheel.remote.logins import Logins
from tests.support.mirrors import make_handler

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
PART_SIZE = 1000
CONTENT = random.Random(0).randbytes(7 * PART_SIZE + 1)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
THIRD_PART = "bytes=2000-2999"


@pytest.fixture
def fetch(serve, tmp_path, monkeypatch):
    """Return a function that downloads CONTENT, and returns each request's range. `on_range` may answer one itself."""
    monkeypatch.setattr(ranged_download, "_PART_BYTES", PART_SIZE)
    monkeypatch.setattr(ranged_download, "_SMALLEST_SPLIT_FILE", len(CONTENT))
    monkeypatch.setattr(http, "_BACKOFF_SECONDS", 0)

    def fetch(on_range=lambda _handler: False, content=CONTENT, sha256=SHA256, accept_ranges="bytes"):
        def intercept(handler):
            if handler.headers["Range"]:
                return on_range(handler)
            return handler.answer(HTTPStatus.OK, content, {"Accept-Ranges": accept_ranges})

        (tmp_path / "big").write_bytes(content)
        requests = []
        url = f"http://{serve(make_handler(tmp_path, requests, intercept))}/big"
        path = tmp_path / "downloaded"
        download(DownloadSource("big", url, sha256), path, HttpClient({}, Logins({})), DownloadProgress())
        assert path.read_bytes() == content
        return [byte_range for _name, byte_range in requests]

    return fetch


def test_the_parts_of_a_big_file_are_fetched_at_the_same_time(fetch):
    first_two = threading.Barrier(2, timeout=30)

    def wait_for_each_other(handler):
        if handler.headers["Range"] in ("bytes=0-999", "bytes=1000-1999"):
            first_two.wait()

    whole, *parts = fetch(wait_for_each_other)

    assert whole is None
    assert sorted(parts) == [
        *(f"bytes={start}-{start + 999}" for start in range(0, 7000, PART_SIZE)),
        "bytes=7000-7000",
    ]


def test_a_smaller_file_takes_one_request(fetch):
    assert fetch(content=CONTENT[1:], sha256=hashlib.sha256(CONTENT[1:]).hexdigest()) == [None]


def test_a_file_is_not_split_without_a_hash_to_vouch_for_the_parts(fetch):
    assert fetch(sha256="") == [None]


def test_a_file_is_not_split_if_the_server_offers_no_ranges(fetch):
    assert fetch(accept_ranges="none") == [None]


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda handler: handler.answer(HTTPStatus.FORBIDDEN), id="refused"),
        pytest.param(lambda handler: handler.answer(HTTPStatus.OK, CONTENT), id="the whole file"),
        pytest.param(lambda handler: handler.send_file(drop_after=10), id="cut short"),
    ],
)
def test_one_connection_carries_on_from_a_part_that_fails(fetch, answer):
    ranges = fetch(lambda handler: handler.headers["Range"] == THIRD_PART and answer(handler))

    assert "bytes=2000-" in ranges
    assert ranges.count(None) == 1


def test_a_file_is_fetched_whole_if_a_part_had_wrong_bytes(fetch):
    def send_zeros(handler):
        headers = {"Content-Range": f"bytes 2000-2999/{len(CONTENT)}"}
        return handler.headers["Range"] == THIRD_PART and handler.answer(206, bytes(PART_SIZE), headers)

    assert fetch(send_zeros).count(None) == 2


def test_a_split_file_with_the_wrong_hash_is_refused(fetch, tmp_path):
    with pytest.raises(ServerError, match="was expected; it was not used"):
        fetch(content=CONTENT[::-1])

    assert not (tmp_path / "downloaded").exists()
