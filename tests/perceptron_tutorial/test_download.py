import hashlib
import http.server
import io
import tarfile
import threading
from pathlib import Path

import pytest

from perceptron_tutorial.data import download


def archive():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as tar:
        for part, copies in (("train", 2), ("test", 3)):
            for label, text in (("pos", b"a fine film"), ("neg", b"a dull film")):
                for n in range(copies):
                    member = tarfile.TarInfo(f"aclImdb/{part}/{label}/{n}.txt")
                    member.size = len(text)
                    tar.addfile(member, io.BytesIO(text))
    return out.getvalue()


@pytest.fixture
def server(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.requests = archive(), 200, 0
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "URL", f"http://127.0.0.1:{server.server_port}/a.tar.gz")
        monkeypatch.setattr(download, "SHA256", hashlib.sha256(server.body).hexdigest())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_imdb_is_fetched_once_and_again_only_if_the_copy_is_damaged(server, perceptron):
    result = perceptron.json("train", "imdb", "-o", "m")
    assert (result["training"]["rows"], result["test"]["rows"], result["accuracy"]) == (4, 6, 1)
    assert perceptron.json("evaluate", "m", "imdb")["rows"] == 6
    assert server.requests == 1
    Path("cache/aclImdb_v1.tar.gz").write_bytes(b"damaged")
    assert perceptron.json("evaluate", "m", "imdb")["rows"] == 6
    assert server.requests == 2


@pytest.mark.parametrize("fault", ["checksum", "404", "far more"])
def test_a_failed_download_leaves_nothing_behind(server, perceptron, monkeypatch, fault):
    if fault == "checksum":
        server.body = server.body[:-10]
    elif fault == "404":
        server.status = 404
    else:
        monkeypatch.setattr(download, "MAX_BYTES", 10)
    assert fault in perceptron.error("train", "imdb", "-o", "m")
    assert [path.name for path in Path().rglob("*")] == ["cache"]
