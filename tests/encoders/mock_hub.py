"""As much of Hugging Face as a download needs, on this computer."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest

TOKEN, COMMIT = "hf_granted", "a" * 40


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.gated, self.requested = {}, set(), []
        self.damaged = set()
        self.filtered = ()
        """A web filter refuses the files whose names end so."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, place = self.path.strip("/").partition("/resolve/")
        file, hub = place.partition("/")[2], self.server
        hub.requested.append(file)
        status, content, headers = 200, b"", {"X-Repo-Commit": COMMIT}
        if file.endswith(hub.filtered):
            status, content, headers = 403, b"<html>Blocked</html>", {}
        elif name not in hub.repositories:
            status, headers = 401, {"X-Error-Code": "RepoNotFound"}
        elif name in hub.gated and self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif not (path := hub.repositories[name] / file).is_file():
            status, headers["X-Error-Code"] = 404, "EntryNotFound"
        else:
            content = path.read_bytes()
            headers["ETag"] = hashlib.sha256(content).hexdigest()
            if file in hub.damaged:
                content = content[::-1]
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """The hub's client talks to the mock, with an empty cache and no token."""
    with MockHub() as hub, pytest.MonkeyPatch.context() as patch:
        address = f"http://127.0.0.1:{hub.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_TOKEN_PATH": str(folder / "token"),
            "HF_HUB_OFFLINE": False,
        }.items():
            patch.setattr(huggingface_hub.constants, name, value)
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
            patch.delenv(name, raising=False)
        patch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
            huggingface_hub.close_session()
