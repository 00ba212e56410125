"""A loopback endpoint that costs next to nothing, and gets 3 replies in 5 wrong.

    python benchmarks/cost_endpoint.py PORT MEAN_SECONDS SIGMA [TOKENS_PER_SECOND]

Each sample has its own log-normal delay, the same for every harness. With TOKENS_PER_SECOND, a streamed reply
spends that delay thinking aloud, in an event for each token.
"""

import itertools
import json
import random
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT, MEAN, SIGMA = int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
TOKEN_RATE = float(sys.argv[4]) if sys.argv[4:] else 0
REASONING = "I look closely at the picture and weigh what each part of it shows. " * 12
statistics, lock = {"requests": 0, "tokens": 0, "latency": 0.0, "now": 0, "peak": 0}, threading.Lock()
thinking = set()


def event(choice, **envelope):
    return json.dumps(
        {"id": "0", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]} | envelope
    )


def chunk(text):
    return f"{len(text):x}\r\n{text}\r\n".encode()


def think_aloud():
    """One thread writes for all connections, as a server's decoding step does."""
    token = chunk(f"data: {event({'index': 0, 'delta': {'reasoning': ' word'}, 'finish_reason': None})}\n\n")
    for step in itertools.count(time.monotonic(), 1 / TOKEN_RATE):
        time.sleep(max(0, step - time.monotonic()))
        with lock:
            for connection in thinking:
                connection.sendall(token)
            statistics["tokens"] += len(thinking)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def send(self, text, kind="application/json"):
        head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
        self.wfile.write((head + text).encode())

    def do_GET(self):
        self.send(json.dumps(statistics | {"data": []}))

    def do_POST(self):
        left, start, end = int(self.headers["Content-Length"]), b"", b""
        while left and (piece := self.rfile.read(min(left, 1 << 18))):
            left, start, end = left - len(piece), start or piece[:2000], (end + piece[-2000:])[-2000:]
        sample = re.search(rb"Sample (\d+) <(.*?)>", start + end)
        delay = MEAN * random.Random(sample[1]).lognormvariate(-(SIGMA**2) / 2, SIGMA) if sample else 0
        is_stream = re.search(rb'"stream": ?true', start + end)
        if thinks_aloud := is_stream and TOKEN_RATE:
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            )
        with lock:
            if thinks_aloud:
                thinking.add(self.connection)
            statistics["requests"] += bool(sample)
            statistics["latency"] += delay
            statistics["now"] += 1
            statistics["peak"] = max(statistics["peak"], statistics["now"])
        time.sleep(delay)
        with lock:
            thinking.discard(self.connection)
            statistics["now"] -= 1
        answer = sample[2].decode() if sample else "GARDEN"
        if sample and int(sample[1]) % 5 > 1:
            answer = answer.replace("A", "B").replace("1", "2")
        message = {"role": "assistant", "content": f"{REASONING}\nANSWER: {answer}"}
        choice = {"index": 0, "delta" if is_stream else "message": message, "finish_reason": "stop"}
        reply = event(choice, usage={"prompt_tokens": 900, "completion_tokens": 170, "total_tokens": 1070})
        stream = f"data: {reply}\n\ndata: [DONE]\n\n"
        if thinks_aloud:
            self.wfile.write(chunk(stream) + chunk(""))
        else:
            self.send(*((stream, "text/event-stream") if is_stream else (reply,)))


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


if __name__ == "__main__":
    server = Server(("127.0.0.1", PORT), Handler)
    if TOKEN_RATE:
        threading.Thread(target=think_aloud, daemon=True).start()
    print("ready", flush=True)
    server.serve_forever()
