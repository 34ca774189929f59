"""Fetch one web page, within limits of size, time and address, and reduce it to its text."""

import http.client
import ipaddress
import socket
import ssl
import string
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import quote, urljoin, urlsplit

from bs4 import BeautifulSoup, UnicodeDammit

from skillpkg import SkillError

MAX_BYTES = 5 * 2**20
MAX_REDIRECTS = 5
TIMEOUT_S = 12.0
PORTS = {"http": 80, "https": 443}
REDIRECTS = {301, 302, 303, 307, 308}
HTML_TYPES = {"text/html", "application/xhtml+xml"}
TEXT_TYPES = {"text/plain", "text/markdown"}
CLUTTER = "title, script, style, noscript, template, svg, nav, aside, footer, [hidden], [role=navigation]"
BLOCKS = "p, div, section, article, header, blockquote, pre, li, dt, dd, tr, br, figcaption, h1, h2, h3, h4, h5, h6"
BREAK = "\u2029"


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    secure: bool
    path: str


@dataclass(frozen=True)
class Page:
    url: str
    body: bytes
    is_html: bool
    charset: str | None


def parse(url: str, error_code: str) -> Target:
    try:
        parts = urlsplit(url)
        if parts.scheme not in PORTS or not parts.hostname:
            raise ValueError("it must start with http:// or https:// and name a host")
        if parts.username is not None:
            raise ValueError("it must not hold a user name or password")
        path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        host = parts.hostname.encode("idna").decode()
        return Target(host, parts.port or PORTS[parts.scheme], parts.scheme == "https", quote(path, string.punctuation))
    except ValueError as error:
        raise SkillError(error_code, f"`{url}` cannot be fetched: {error}") from error


def check_address(host: str, address: str, allow_private: bool) -> None:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address) and ip.ipv4_mapped:
        ip = ip.ipv4_mapped
    if ip.is_link_local:
        raise SkillError("ADDRESS_REFUSED", f"`{host}` is a link-local address, which is never fetched")
    if not (ip.is_global or allow_private):
        raise SkillError(
            "ADDRESS_REFUSED", f"`{host}` is not public; set `allow_private` only if the user asked for it"
        )


def look_up(target: Target) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)]
    except socket.gaierror:
        # The resolver reports a forbidden socket as an unknown name. Opening one raises the real cause.
        socket.socket(type=socket.SOCK_DGRAM).close()
        raise


def connect(target: Target, allow_private: bool) -> socket.socket:
    """Dial the very addresses that were checked, so that a second DNS answer cannot swap them."""
    addresses = look_up(target)
    for address in addresses:
        check_address(target.host, address, allow_private)
    for address in addresses[:-1]:
        try:
            return socket.create_connection((address, target.port), TIMEOUT_S / len(addresses))
        except PermissionError:
            raise
        except OSError:
            continue
    return socket.create_connection((addresses[-1], target.port), TIMEOUT_S / len(addresses))


@contextmanager
def get(target: Target, allow_private: bool) -> Iterator[http.client.HTTPResponse]:
    kind = http.client.HTTPSConnection if target.secure else http.client.HTTPConnection
    with closing(kind(target.host, target.port)) as connection:
        connection.sock = connect(target, allow_private)
        connection.sock.settimeout(TIMEOUT_S)
        if target.secure:
            connection.sock = ssl.create_default_context().wrap_socket(connection.sock, server_hostname=target.host)
        connection.request("GET", target.path, headers={"User-Agent": "web_extract/1", "Accept": "text/html, text/*"})
        with connection.getresponse() as response:
            yield response


def read_page(url: str, response: http.client.HTTPResponse, deadline: float) -> Page:
    if response.status != 200:
        code = "RATE_LIMITED" if response.status == 429 else "UNREACHABLE" if response.status >= 500 else "HTTP_ERROR"
        raise SkillError(code, f"`{url}` answered with status {response.status}")
    content_type = response.headers.get_content_type()
    if content_type not in HTML_TYPES | TEXT_TYPES:
        raise SkillError("UNSUPPORTED_CONTENT", f"`{url}` is `{content_type}`, not HTML or plain text")
    if response.getheader("Content-Encoding", "identity").lower() != "identity":
        raise SkillError("UNSUPPORTED_CONTENT", f"`{url}` was sent compressed, which was not asked for")
    body = bytearray()
    while chunk := response.read1(2**16):
        body += chunk
        if len(body) + (response.length or 0) > MAX_BYTES:
            raise SkillError("TOO_LARGE", f"`{url}` is over {MAX_BYTES >> 20} MiB")
        if time.monotonic() > deadline:
            raise TimeoutError("timed out")
    if response.length:
        raise ConnectionError("the page broke off before its end")
    return Page(url, bytes(body), content_type in HTML_TYPES, response.headers.get_content_charset())


def fetch(url: str, allow_private: bool) -> Page:
    deadline = time.monotonic() + TIMEOUT_S
    for redirects in range(MAX_REDIRECTS + 1):
        target = parse(url, "HTTP_ERROR" if redirects else "INVALID_PARAMS")
        try:
            with get(target, allow_private) as response:
                location = response.getheader("Location")
                if response.status not in REDIRECTS or not location:
                    return read_page(url, response, deadline)
                # http.client reads headers as Latin-1; this gives back the bytes that were sent.
                url = urljoin(url, quote(location, string.punctuation, encoding="latin-1"))
        except PermissionError:
            raise  # the runtime answers with the grant that is missing
        except (ValueError, http.client.InvalidURL) as error:  # a bad certificate is a ValueError too
            raise SkillError("HTTP_ERROR", f"`{url}` cannot be fetched: {error}") from error
        except (OSError, http.client.HTTPException) as error:
            raise SkillError("UNREACHABLE", f"`{url}` could not be fetched: {error}") from error
    raise SkillError("HTTP_ERROR", f"gave up at `{url}` after {MAX_REDIRECTS} redirects")


def title_and_text(page: Page) -> tuple[str, str]:
    declared = [page.charset] if page.charset else []
    markup = UnicodeDammit(page.body, declared, is_html=page.is_html).unicode_markup or ""
    if not page.is_html:
        return "", markup.strip()
    soup = BeautifulSoup(markup, "html.parser")
    title = " ".join(soup.title.get_text().split()) if soup.title else ""
    for element in soup.select(CLUTTER):
        element.extract()
    content = soup.select_one("main, [role=main]") or soup
    for element in content.select("td, th"):
        element.append(" ")
    for element in content.select(BLOCKS):
        if element.name == "pre":
            element.string = element.get_text().replace("\n", BREAK)
        element.insert(0, BREAK)
        element.append(BREAK)
    lines = (" ".join(line.split()) for line in content.get_text().split(BREAK))
    return title, "\n".join(filter(None, lines))


def run(url: str, max_chars: int = 20_000, allow_private: bool = False) -> dict[str, object]:
    page = fetch(url.strip(), allow_private)
    title, whole = title_and_text(page)
    text = whole[: int(max_chars)]
    return {
        "url": page.url,
        "title": title,
        "text": text,
        "truncated": len(text) < len(whole),
        "result_summary": f"Returned {len(text)} of the {len(whole)} characters at {page.url}.",
    }
