import io
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image

from hyperderm.app.server import MAX_UPLOAD_BYTES
from support import hyperderm


@pytest.fixture
def client(app):
    with httpx.Client(base_url=app.address, timeout=120, trust_env=False) as client:
        yield client


def status_of(app, request, connection=None):
    """`request` is sent as it stands, with the app's own path for `{}`."""
    address = urlsplit(app.address)
    with connection or socket.socket() as connection:
        connection.settimeout(120)
        connection.connect((address.hostname, address.port))
        connection.sendall(f"{request.format(address.path)}\r\nHost: localhost\r\n\r\n".encode())
        return int(connection.makefile("rb").readline().split()[1])


def test_it_listens_on_loopback_alone_and_says_which_model_it_uses(app):
    sockets = psutil.Process(app.process.pid).net_connections()
    listening = [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", urlsplit(app.address).port)]
    assert f"Using the newest model: {app.model}" in app.log.read_text()


def test_the_address_comes_before_pytorch(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from hyperderm_cli.main import main; main()"
    arguments = [sys.executable, "-c", script, "app", tmp_path / "model"]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert done.stdout.startswith("http://127.0.0.1:")
    assert "import of torch halted" in done.stderr


def test_a_port_that_is_taken_is_the_users_mistake(app):
    done = hyperderm("app", app.model, "--port", urlsplit(app.address).port, status=2)
    assert "already in use; give another --port" in done.stderr


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
)
def test_other_websites_are_refused_even_with_the_key(client, headers):
    assert client.post("card", content=b"x").status_code == 200
    assert client.post("card", content=b"x", headers=headers).status_code == 403
    assert client.get("", headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["/", "/card", "/wrong/", "/%C3%A9/", "/wrong{}"])
def test_a_request_without_the_key_is_refused(app, path):
    assert status_of(app, f"GET {path} HTTP/1.1") == 403


@pytest.mark.skipif(os.geteuid() != 0 or sys.platform != "linux", reason="needs root, on Linux")
def test_another_account_is_refused_even_with_the_key(app):
    os.seteuid(65534)
    try:
        others = socket.socket()
    finally:
        os.seteuid(0)
    request = "GET {} HTTP/1.1\r\nX-Forwarded-For: 127.0.0.1"
    assert (status_of(app, request), status_of(app, request, others)) == (200, 403)


def test_a_detail_that_cannot_be_read_is_refused(client):
    answer = client.post("card", params={"age": "old"}, content=b"x")
    assert (answer.status_code, "'old' as the age" in answer.text) == (400, True)


def test_a_large_upload_is_refused_before_it_is_sent(app):
    request = f"POST {{}}card HTTP/1.1\r\nContent-Length: {MAX_UPLOAD_BYTES + 1}"
    assert status_of(app, request) == 413


def test_an_upload_of_no_stated_size_is_held_to_the_limit(client):
    parts = (bytes(10**6) for _ in range(MAX_UPLOAD_BYTES // 10**6 + 1))
    assert client.post("card", content=parts).status_code == 413


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's count of written bytes")
def test_a_picture_is_neither_written_nor_logged_nor_cached(app, client):
    noise = np.random.default_rng(0).integers(256, size=(1500, 2000, 3), dtype=np.uint8)
    Image.fromarray(noise).save(photo := io.BytesIO(), "TIFF")
    process = psutil.Process(app.process.pid)
    before = process.io_counters().write_chars
    answer = client.post("card", params={"name": "Jane Roe.tif"}, content=photo.getvalue())
    assert "<ol>" in answer.text
    assert process.io_counters().write_chars - before <= len(answer.content) + 2000
    assert answer.headers["cache-control"] == "no-store"
    assert "Roe" not in app.log.read_text()
