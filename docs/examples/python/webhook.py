"""Receive a webhook and verify its signature.

The receiver is on loopback, so the server needs `outbound_allow = ["127.0.0.0/8"]`.
"""

from http.server import BaseHTTPRequestHandler, HTTPServer

from myelin import Myelin
from standardwebhooks import Webhook, WebhookVerificationError


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        # Verify the bytes as they arrived: parsing and printing them again breaks the signature.
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            payload = Webhook(webhook["secret"] or "").verify(body, dict(self.headers))
        except WebhookVerificationError:
            self.send_error(400)
            return
        # A delivery can come twice. Its `webhook-id` header stays the same.
        print("verified:", payload["type"], payload["data"]["session_id"])
        self.send_response(204)
        self.end_headers()


receiver = HTTPServer(("127.0.0.1", 0), Receiver)
url = f"http://127.0.0.1:{receiver.server_port}/"

myelin = Myelin()
webhook = myelin.create_webhook(url=url, events=["turn.completed"])
try:
    session = myelin.create_session(model_id="scripted")["id"]
    myelin.send_message(session, content="Hello")
    receiver.handle_request()
finally:
    myelin.delete_webhook(webhook["id"])
