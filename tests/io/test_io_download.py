"""Downloads, from a server on loopback only."""

import gzip
import hashlib
import io
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import platformdirs
import pytest

from jsoftmax.io import SAMPLE, _download, load_dataset


def contents(label):
    images = b"\0\0\x08\2\0\0\0\1\0\0\0\2\0\xff"
    labels = b"\0\0\x08\1\0\0\0\1" + bytes([label])
    return [gzip.compress(raw, mtime=0) for raw in (images, labels, images, labels)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        _, folder, name = self.path.split("/")
        if folder == "missing":
            return self.send_error(404)
        body = contents(int(folder))[_download.FILES.index(name)]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    monkeypatch.setattr(_download, "PUBLISHED", {})
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.delenv("JSOFTMAX_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def publish(name, label, *mirrors):
    hashes = tuple(hashlib.sha256(raw).hexdigest() for raw in contents(label))
    _download.PUBLISHED[name] = _download.Published(mirrors, hashes)


def test_sets_are_cached_apart_and_fetched_once(server, capfd):
    publish("mnist", 1, f"{server.url}/1/")
    publish("fashion-mnist", 2, f"{server.url}/2/")
    names = ["mnist", "fashion-mnist", "MNIST", "fashion_mnist"]
    assert [load_dataset(name).y.item() for name in names] == [1, 2, 1, 2]
    assert len(server.requests) == 8
    assert capfd.readouterr() == ("", "")


def test_bad_mirrors_are_passed_over(server):
    publish("mnist", 1, f"{server.url}/missing/", f"{server.url}/2/", f"{server.url}/1/")
    assert load_dataset("mnist").y_test.item() == 1
    assert sum("missing" in path for path in server.requests) == 1


def test_damaged_cache_is_fetched_again(server, tmp_path):
    publish("mnist", 1, f"{server.url}/1/")
    load_dataset("mnist")
    (tmp_path / "cache/datasets/mnist" / _download.FILES[1]).write_bytes(b"junk")
    assert load_dataset("mnist").y.item() == 1


def test_wrong_checksum_is_not_kept(server, tmp_path):
    publish("mnist", 1, f"{server.url}/2/")
    with pytest.raises(OSError, match="wrong checksum"):
        load_dataset("mnist")
    kept = [path.name for path in (tmp_path / "cache/datasets/mnist").iterdir()]
    assert kept == ["train-images-idx3-ubyte.gz"]


@pytest.mark.parametrize(("listens", "reason"), [(False, "no connection"), (True, "timed out")])
def test_offline(monkeypatch, listens, reason):
    monkeypatch.setattr(_download, "TIMEOUT_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        publish("mnist", 1, f"http://127.0.0.1:{silent.getsockname()[1]}/")
        with pytest.raises(OSError, match=rf"\Acould not download .*{reason}.*\Z"):
            load_dataset("mnist")


def test_progress_on_a_terminal(server, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    publish("mnist", 1, f"{server.url}/1/")
    load_dataset("mnist")
    assert "100%" in terminal.getvalue()


def test_local_folder_needs_no_download(server, monkeypatch, tmp_path):
    publish("kmnist", 1, f"{server.url}/1/")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/kmnist").symlink_to(SAMPLE)
    monkeypatch.setenv("JSOFTMAX_DATA", str(tmp_path / "data"))
    assert len(load_dataset("kmnist").y) == 5000
    assert server.requests == []
