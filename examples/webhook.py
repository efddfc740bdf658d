"""Print the alerts that fairwatch posts to http://127.0.0.1:PORT. Usage: webhook.py PORT"""

import json
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"{alert['status']}: {alert['text']}")
        for finding in alert["findings"]:
            print(f"  {finding['check']}: {finding['links']['finding']}")
        if alert["runbook_url"]:
            print(f"  What to do: {alert['runbook_url']}")
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """The alerts are the only output."""


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver) as server:
        print(f"Waiting for alerts at http://127.0.0.1:{server.server_port}")
        with suppress(KeyboardInterrupt):
            server.serve_forever()
