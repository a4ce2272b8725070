"""A sample slide is kept only if it matches its publisher's checksum."""

import functools
import hashlib
import http.server
import threading

import pytest

from napari_mvh.errors import StorageError
from napari_mvh.progress import finish
from napari_mvh.workflows import samples


@pytest.fixture
def published(tmp_path, clear_slide, monkeypatch):
    """A server's folder, laid out as CAMELYON16's bucket, from which the lymph node is downloaded."""
    folder = tmp_path / "server"
    (folder / "images").mkdir(parents=True)
    content = clear_slide.read_bytes()
    (folder / "images/node.tif").write_bytes(content)
    checksums = f"{'0' * 32} *masks/node.tif\n{hashlib.md5(content).hexdigest()} *images/node.tif\n"
    (folder / "checksums.md5").write_text(checksums)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(samples, "LYMPH_NODE_URL", f"{address}/images/node.tif")
        monkeypatch.setattr(samples, "CHECKSUM_LISTS", {samples.LYMPH_NODE_URL: f"{address}/checksums.md5"})
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield folder
        server.shutdown()


def test_the_lymph_node_has_a_list_of_checksums():
    assert samples.CHECKSUM_LISTS[samples.LYMPH_NODE_URL].endswith("/CAMELYON16/checksums.md5")


def test_a_slide_that_matches_is_kept(published, clear_slide):
    assert finish(samples.lymph_node_sample()).read_bytes() == clear_slide.read_bytes()


def test_a_slide_with_one_wrong_bit_is_not_kept(published, clear_slide):
    content = bytearray(clear_slide.read_bytes())
    content[len(content) // 2] ^= 1
    (published / "images/node.tif").write_bytes(content)
    with pytest.raises(StorageError, match="does not match its publisher's checksum"):
        finish(samples.lymph_node_sample())
    assert list(samples.lymph_node_path().parent.iterdir()) == []


def test_a_slide_that_the_list_lacks_is_not_downloaded(published):
    (published / "checksums.md5").write_text(f"{'0' * 32}  images/other.tif\n")
    with pytest.raises(StorageError, match="has no checksum for it"):
        finish(samples.lymph_node_sample())
    assert list(samples.lymph_node_path().parent.iterdir()) == []
