"""Drive a headless Chromium through its DevTools protocol, over a pair of pipes.

The browser runs in a network namespace of its own, so it can dial nothing. Each request of a page is handed to this
process, which records it, and fetches it only if it is for loopback.
"""

import base64
import contextlib
import itertools
import json
import os
import select
import shutil
import signal
import subprocess
import urllib.error
import urllib.request

from tests.support.tools import skip_unless_in_ci

_PROGRAMS = ("chromium-headless-shell", "google-chrome")  # Debian's small build, or what GitHub's runners have
_FLAGS = ["--headless", "--remote-debugging-pipe", "--no-sandbox", "--disable-gpu", "--hide-scrollbars"]
_TIMEOUT_SECONDS = 120
_SET_FIELD = """(() => {{
  const field = document.getElementById("chooser").elements[{name}];
  field.value = {value};
  if (field.value !== {value}) throw new Error("the field does not offer that");
  (field.dispatchEvent ? field : field[0]).dispatchEvent(new Event("input", {{ bubbles: true }}));
}})()"""


@contextlib.contextmanager
def start_browser(profile_folder):
    """Yield a `Browser` with one tab."""
    program = next(filter(shutil.which, _PROGRAMS), None)
    if program is None:
        skip_unless_in_ci(f"{_PROGRAMS[0]} is not installed")
    # Chromium reads commands from the descriptor 3, and answers on 4.
    script = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
    command = ["unshare", "-rn", "sh", "-c", script, "sh", program, f"--user-data-dir={profile_folder}", *_FLAGS]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, start_new_session=True) as process:
        try:
            yield Browser(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # with the processes of its tabs


class Browser:
    """One tab. `requests` has each address that its page asked for, and `errors` what its script or policy reported."""

    def __init__(self, process):
        self.requests = []
        self.errors = []
        self._process = process
        self._numbers = itertools.count(1)
        self._unread = b""
        self._is_loaded = False
        self._session = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Fetch"):
            self.call(f"{domain}.enable")

    def open(self, url, *, scripts=True, width=1280, color_scheme="light"):
        """Load a page, and wait until it is loaded."""
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": color_scheme}])
        self.requests.clear()
        self.errors.clear()
        self._is_loaded = False
        self.call("Page.navigate", url=url)
        while not self._is_loaded:
            self._handle(self._receive())

    def evaluate(self, expression):
        """Return the value of a JavaScript expression. This works even if the page's own scripts are off."""
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, (expression, answer)
        return answer["result"].get("value")

    def fill(self, **values):
        """Set fields of the index's form, as a user would."""
        for name, value in values.items():
            self.evaluate(_SET_FIELD.format(name=json.dumps(name), value=json.dumps(value)))

    def text(self, selector):
        """Return the text that an element shows, which is empty if it is hidden."""
        element = f"document.querySelector({json.dumps(selector)})"
        return self.evaluate(f"{element}.checkVisibility() ? {element}.innerText : ''")

    def screenshot(self):
        """Return the whole page as a PNG."""
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        answer = self.call("Page.captureScreenshot", clip=size | {"scale": 1}, captureBeyondViewport=True)
        return base64.b64decode(answer["data"])

    def call(self, method, **parameters):
        """Return the answer to a command of the protocol."""
        number = self._send(method, **parameters)
        while (message := self._receive()).get("id") != number:
            self._handle(message)
        assert "error" not in message, (method, message)
        return message["result"]

    def _send(self, method, **parameters):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": parameters, **self._session}
        unsent = memoryview(json.dumps(message).encode() + b"\0")
        while unsent:
            unsent = unsent[self._process.stdin.write(unsent) :]
        return number

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _TIMEOUT_SECONDS)[0], "the browser does not answer"
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "the browser has exited"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _handle(self, event):
        match event.get("method"):
            case "Page.loadEventFired":
                self._is_loaded = True
            case "Runtime.exceptionThrown" | "Log.entryAdded" | "Page.javascriptDialogOpening":
                self.errors.append(event["params"])
            case "Fetch.requestPaused":
                self._answer_request(event["params"]["requestId"], event["params"]["request"]["url"])

    def _answer_request(self, request, url):
        self.requests.append(url)
        if url.startswith("http://127.0.0.1:"):
            with contextlib.suppress(urllib.error.HTTPError), urllib.request.urlopen(url) as response:
                headers = [{"name": "Content-Type", "value": response.headers["Content-Type"]}]
                body = base64.b64encode(response.read()).decode()
                self._send(
                    "Fetch.fulfillRequest", requestId=request, responseCode=200, responseHeaders=headers, body=body
                )
                return
        self._send("Fetch.failRequest", requestId=request, errorReason="BlockedByClient")
