"""A threaded HTTP server on a free loopback port."""

import socket
import threading
from http.server import ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    """Serves from the moment it is made until it is closed, and sleeps while it is idle."""

    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._is_closing = False
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def _accept(self):
        # serve_forever polls, and so is either costly while idle or slow to stop.
        while not self._is_closing:
            self.handle_request()

    def verify_request(self, request, client_address):
        return not self._is_closing

    def server_close(self):
        if not self._is_closing:
            self._is_closing = True
            with socket.create_connection(self.server_address):
                self._accepting.join()
        super().server_close()
