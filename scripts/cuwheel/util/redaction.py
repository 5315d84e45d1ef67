"""Hide the credentials in URLs before text reaches a log or a report."""

import re

_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]+(?=@)")
_CONDA_TOKEN = re.compile(r"(?<=/t/)[\w-]{16,}(?=/)")
_QUERY = re.compile(r"""(\bhttps?://[^\s?"'`]+\?)[^\s"'`)\\]+""")  # it may hold a signature


def redact(text: str) -> str:
    """Return `text` with **** in the place of the credentials of each URL."""
    if "://" not in text:
        return text
    text = _USER_AND_PASSWORD.sub("****", text)
    text = _CONDA_TOKEN.sub("****", text)
    return _QUERY.sub(r"\1****", text)
