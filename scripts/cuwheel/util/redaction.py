"""Hide the credentials in URLs, and in uv's variables, before text reaches a log or a report."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]+(?=@)")
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}(?=/)")
_QUERY = re.compile(r"""(\bhttps?://[^\s?"'`]+\?)[^\s"'`)\\]+""")  # it may hold a signature
# The variable that holds an index's login for uv, with its value. A build may print it.
_UV_LOGIN = re.compile(r"""(\bUV_INDEX_\w+_(?:USERNAME|PASSWORD)["']?\s*[=:]\s*["']?)[^\s"'\\]+""")


def redact(text: str) -> str:
    """Return `text` with **** in the place of the credentials of each URL."""
    if "UV_INDEX_" in text:
        text = _UV_LOGIN.sub(r"\1****", text)
    if "://" not in text:
        return text
    text = _USER_AND_PASSWORD.sub("****", text)
    text = _CONDA_TOKEN.sub("****", text)
    return _QUERY.sub(r"\1****", text)
