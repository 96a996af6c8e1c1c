"""A real RFC 3161 authority for tests: `openssl ts` behind a server on a loopback port."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CONFIG = """
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[signer]
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = stamping
[stamping]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""
ELLIPTIC = "ec -pkeyopt ec_paramgen_curve:P-256"


class Authority:
    """`url` answers requests, and `roots` is the file to verify against.

    `answer` may be replaced, to go wrong.
    """

    def __init__(self, folder, name="Test", *, key=ELLIPTIC, intermediate=False):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "config").write_text(CONFIG)
        (self.folder / "serial").write_text("01\n")
        issuer = ""
        for role in ("root", "intermediate", "signer") if intermediate else ("root", "signer"):
            self.openssl(
                f"req -x509 -newkey {key} -nodes -days 3650 -config config -subj /CN={name}-{role.title()} "
                f"-extensions {'signer' if role == 'signer' else 'root'} -keyout {role}.key -out {role}.pem "
                + issuer
            )
            issuer = f"-CA {role}.pem -CAkey {role}.key"
        self.roots, self.answer = self.folder / "root.pem", self.reply
        authority = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                answer = authority.answer(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def openssl(self, arguments, given=b""):
        command = ["openssl", *arguments.split()]
        return subprocess.run(command, cwd=self.folder, input=given, capture_output=True, check=True).stdout

    def reply(self, query, options=""):
        return self.openssl(f"ts -reply -config config -queryfile /dev/stdin {options}", query)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
