"""A loopback proxy that damages chat requests as a faulty deployment would."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from PIL import Image, ImageOps


def _contents(body):
    return [message["content"] for message in body["messages"] if isinstance(message["content"], list)]


def each_image(change):
    def damage(body):
        for part in (part for content in _contents(body) for part in content if part["type"] == "image_url"):
            image = Image.open(io.BytesIO(base64.b64decode(part["image_url"]["url"].partition(",")[2])))
            if (changed := change(image.convert("RGB"))).tobytes() == image.convert("RGB").tobytes():
                continue  # so that the server's prompt cache still knows it
            changed.save(file := io.BytesIO(), "PNG", compress_level=1)
            part["image_url"]["url"] = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"

    return damage


def keep_images(count):
    def damage(body):
        for content in _contents(body):
            dropped = [part for part in content if part["type"] == "image_url"][count:]
            content[:] = [part for part in content if not any(part is other for other in dropped)]

    return damage


def cap_replies(tokens):
    return lambda body: body.update(max_tokens=tokens)


def undamaged(body):
    pass


shrink_to_64 = each_image(lambda image: ImageOps.contain(image, (64, 64), Image.Resampling.LANCZOS))
swap_channels = each_image(lambda image: Image.merge("RGB", image.split()[::-1]))
crop_centre = each_image(lambda image: ImageOps.fit(image, (min(image.size),) * 2))


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        self._forward(None)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.damage(body)
        self._forward(body)

    def _forward(self, body):
        url = self.server.upstream + self.path.removeprefix("/v1")
        response = httpx.request(self.command, url, json=body, timeout=1800, trust_env=False)
        self.send_response(response.status_code)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.send_header("Content-Length", len(response.content))
        self.end_headers()
        self.wfile.write(response.content)

    def log_message(self, *args):
        pass


@contextmanager
def proxy(upstream, damage):
    """Yields a base URL. `damage` changes each request's JSON in place before it goes to `upstream`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as server:
        server.upstream, server.damage = upstream, damage
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
