"""A company's network, on loopback: a proxy that wants a password, and a certificate authority of its own.

The proxy connects to nothing. It answers each tunnel itself, as `inside.test`: GET from a folder, POST with the body.
Arguments: the folder to serve, and a folder for the keys and for `authority.pem`.
"""

import base64
import http.server
import ssl
import subprocess
import sys

served, keys = sys.argv[1:]


def certify(name, *options):
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *new_key, "-out", f"{name}.pem", "-days", "1", "-subj", f"/CN={name}"]
    subprocess.run([*command, *options], cwd=keys, check=True, capture_output=True)


certify("authority", "-addext", "keyUsage=critical,keyCertSign")
certify(
    "inside",
    *("-CA", "authority.pem", "-CAkey", "authority.key"),
    *("-addext", "subjectAltName=DNS:inside.test", "-addext", "basicConstraints=CA:FALSE"),
)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(f"{keys}/inside.pem", f"{keys}/inside.key")


class Inside(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Proxy(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.headers["proxy-authorization"] != "Basic " + base64.b64encode(b"staff:proxy-password").decode():
            self.send_error(407)
            return
        self.send_response(200)
        self.end_headers()
        with tls.wrap_socket(self.connection, server_side=True) as tunnel:
            Inside(tunnel, self.client_address, self.server, directory=served)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
print(f"http://staff:proxy-password@127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
