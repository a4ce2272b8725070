"""`demo --real`, with a crop of a lymph node on a local server in place of the whole slide."""

import functools
import http.server
import subprocess
import sys
import threading

import pytest

from napari_mvh.cli import windows
from napari_mvh.workflows import samples
from tests.helpers import read_json, run_cli

CROP = "camelyon16/slides/10676.tif"
PROGRAM = """
import atexit, sys
from napari_mvh.cli.app import main
from napari_mvh.workflows import samples
samples.LYMPH_NODE_URL = sys.argv[1]
atexit.register(lambda: print("torch" in sys.modules))
main(["demo", "--real", "--close", "--out", sys.argv[2]])
"""


@pytest.fixture
def server(data):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            self.server.downloads += 1
            target.write(source.read(self.server.bytes_sent))

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=data)) as server:
        server.downloads, server.bytes_sent, server.url = 0, -1, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_the_slide_is_downloaded_once_analysed_once_and_shown(server, data, tmp_path, monkeypatch, capsys):
    command = [sys.executable, "-c", PROGRAM, server.url + CROP, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert "Downloading the slide (1 MB)" in done.stderr
    assert done.stdout.splitlines()[-1] == "False"  # the window ran no model
    assert samples.lymph_node_path().read_bytes() == (data / CROP).read_bytes()
    result = read_json(tmp_path / "camelyon16-test_001/result.json")
    assert (result["model"]["name"], result["prediction"]) == ("lymph-node", "tumour")
    assert (tmp_path / "screenshot.png").stat().st_size > 100_000

    monkeypatch.setattr(samples, "LYMPH_NODE_URL", server.url + CROP)
    monkeypatch.setattr(windows, "why_no_window", lambda: "There is no screen.")
    assert run_cli("demo", "--real", "--out", tmp_path) == 0
    assert server.downloads == 1
    assert "1 of 1 were done already" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "bytes_sent"), [("missing.tif", -1), (CROP, 5000), ("classic/musk1.csv", -1)])
def test_a_failed_download_is_one_line_and_leaves_nothing(server, tmp_path, monkeypatch, capsys, name, bytes_sent):
    server.bytes_sent = bytes_sent
    monkeypatch.setattr(samples, "LYMPH_NODE_URL", server.url + name)
    assert run_cli("demo", "--real", "--out", tmp_path) == 1
    assert capsys.readouterr().err.splitlines()[-1].startswith(f"Error: {server.url}{name}: ")
    assert [*tmp_path.iterdir(), *samples.lymph_node_path().parent.glob("*")] == []
