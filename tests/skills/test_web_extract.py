import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from catalog import SKILLS

skill = SKILLS["web_extract"]

ARTICLE = b"""<!doctype html><title> Gauges &amp;
 scales </title><style>p { color: red }</style><nav>Home</nav><p>Banner</p>
<main><h1>Care</h1><p>Keep <b>them</b>
dry.<br>Always.<script>alert(1)</script><p hidden>Secret</p><!-- note -->
<ul><li>One<li>Two</ul><table><tr><td>a</td><td>b</td></tr></table><pre>x
y</pre></main><footer>Legal</footer>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def page(self, body=b"", path="/", status=200, **headers):
        self.pages[path] = (status, {"content_type": "text/html", **headers}, body)
        return {"url": self.url + path, "allow_private": True}


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_only_the_readable_text_is_kept(site):
    assert skill.call(**site.page(ARTICLE)) == {
        "url": f"{site.url}/",
        "title": "Gauges & scales",
        "text": "Care\nKeep them dry.\nAlways.\nOne\nTwo\na b\nx\ny",
        "truncated": False,
    }


def test_text_is_cut_at_max_chars(site):
    data = skill.call(**site.page(ARTICLE), max_chars=4)
    assert (data["text"], data["truncated"]) == ("Care", True)


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("<p>网页正文".encode("gbk"), "text/html; charset=GBK"),
        ("<meta charset=gbk><p>网页正文".encode("gbk"), "text/html"),
        ("<p>网页正文".encode("utf-8-sig"), "text/html"),
        ("<p>网页正文".encode(), "text/html; charset=nonsense"),
        ("网页正文\r\n".encode(), "text/plain"),
    ],
)
def test_encodings(site, body, content_type):
    assert skill.call(**site.page(body, content_type=content_type))["text"] == "网页正文"


def test_a_path_is_encoded_once(site):
    site.page(b"<p>found", path="/%E9%A1%B5%20a?q=%20")
    assert skill.call(url=f" {site.url}/页 a?q=%20#top ", allow_private=True)["text"] == "found"


def test_redirects_are_followed(site):
    final = site.page(b"<p>here", path="/new")
    assert skill.call(**site.page(status=302, location="new"))["url"] == final["url"]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ({"status": 404}, "HTTP_ERROR"),
        ({"status": 429}, "RATE_LIMITED"),
        ({"status": 503}, "UNREACHABLE"),
        ({"status": 302, "location": "/"}, "HTTP_ERROR"),
        ({"status": 302, "location": "http://["}, "HTTP_ERROR"),
        ({"content_type": "application/pdf"}, "UNSUPPORTED_CONTENT"),
        ({"content_encoding": "gzip"}, "UNSUPPORTED_CONTENT"),
        ({"body": b"x" * (skill.module.MAX_BYTES + 1)}, "TOO_LARGE"),
        ({"body": b"x", "content_length": str(2**40)}, "TOO_LARGE"),
        ({"body": b"half", "content_length": "8"}, "UNREACHABLE"),
    ],
)
def test_bad_replies(site, reply, code):
    assert skill.error(**site.page(**reply)) == code


def test_a_local_file_is_never_read(site, tmp_path):
    file = tmp_path / "page.html"
    file.write_text("<p>private")
    assert skill.error(url=file.as_uri()) == "INVALID_PARAMS"
    assert skill.error(**site.page(status=302, location=file.as_uri())) == "HTTP_ERROR"


@pytest.mark.parametrize("url", ["ftp://{}/", "{}", "http://user:secret@{}/", "http://{}x/", "http://"])
def test_malformed_urls(site, url):
    assert skill.error(url=url.format(site.url.removeprefix("http://")), allow_private=True) == "INVALID_PARAMS"


def test_a_private_address_is_refused_by_default(site):
    assert skill.error(url=site.page(ARTICLE)["url"]) == "ADDRESS_REFUSED"
    assert site.requests == []


def test_https_needs_a_trusted_certificate(site, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    accept = site.get_request

    def accept_tls():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    site.get_request, site.url = accept_tls, site.url.replace("http:", "https:")
    assert skill.error(**site.page(b"<p>safe")) == "HTTP_ERROR"
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert skill.call(**site.page(b"<p>safe"))["text"] == "safe"


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setattr(skill.module, "TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert skill.error(url=f"http://127.0.0.1:{silent.getsockname()[1]}", allow_private=True) == "UNREACHABLE"


def test_a_forbidden_look_up_is_a_permission_error(monkeypatch):
    def unknown_name(*_, **__):
        raise socket.gaierror

    def forbidden(*_, **__):
        raise PermissionError

    monkeypatch.setattr(socket, "getaddrinfo", unknown_name)
    assert SKILLS["web_extract"].error(url="http://host.invalid/") == "UNREACHABLE"
    monkeypatch.setattr(socket, "socket", forbidden)
    with pytest.raises(PermissionError):
        SKILLS["web_extract"].call(url="http://host.invalid/")
