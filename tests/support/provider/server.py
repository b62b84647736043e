"""The provider on a loopback port."""

import contextlib
import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider.cache import Cache
from tests.support.provider.gemini import ROUTE as GEMINI_ROUTE
from tests.support.provider.gemini import gemini_chunks
from tests.support.provider.picture import picture
from tests.support.provider.replies import as_reply, events, respond
from tests.support.provider.rules import Rejected, Rules, check

ROUTES = {"/chat/completions": "chat", "/messages": "messages", "/responses": "responses"}


def in_order(*replies):
    """A script that gives these replies in turn. A function among them is called with the request."""
    remaining = iter(replies)

    def script(request):
        reply = next(remaining, "Done.")
        return reply(request) if callable(reply) else reply

    return script


class Provider(ThreadingHTTPServer):
    """Serves inside a `with` block, whose end raises any error that the script met.

    `script`, `rules` and `cache` may be replaced while it runs.
    """

    request_queue_size = 256

    def __init__(self, script=lambda request: "Done.", rules=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.rules = script, rules or Rules()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []  # those that passed the rules
        self.rejected = []  # the reason for each that did not
        self.counted = []  # those sent to count_tokens
        self.dropped = []  # those whose client left before the reply's end
        self.fetched = []  # the path of each GET
        self.script_errors = []
        self.code_assist = {}  # the answers to Code Assist's other methods, by name
        self.code_assist_calls = []
        self.cache = Cache()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        if self.script_errors:
            raise self.script_errors[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def version_string(self):
        return "llama.cpp" if self.server.rules.llama_cpp else super().version_string()

    def do_GET(self):
        self.server.fetched.append(self.path)
        if self.headers.get("Upgrade"):
            self._json({"error": {"message": "no websockets"}}, 426)
        elif self.path == "/props" and self.server.rules.llama_cpp:
            self._json({"default_generation_settings": {"n_ctx": self.server.rules.window}, "total_slots": 4})
        elif self.path.split("?")[0].endswith("/models"):
            self._json({"object": "list", "data": [], "models": []})
        else:
            self._json({"error": {"message": "no such route"}}, 404)

    def do_POST(self):
        route = self.path.split("?")[0]
        if gemini := GEMINI_ROUTE.search(route):
            self._gemini(gemini["model"], gemini["verb"])
            return
        if "/v1internal:" in route:
            self._read()
            method = route.rpartition(":")[2]
            self.server.code_assist_calls.append(method)
            self._json(self.server.code_assist.get(method, {}))
            return
        counting = route.endswith("/count_tokens")
        api = next(
            (api for end, api in ROUTES.items() if route.removesuffix("/count_tokens").endswith(end)), None
        )
        try:
            request = self._admit(self._read(), api, counting)
            if counting:
                self.server.counted.append(request)
                self._json({"input_tokens": request.tokens})
            else:
                self.server.requests.append(request)
                self._answer(request)
        except Rejected as refusal:
            error = {"type": "invalid_request_error", "message": str(refusal), "code": refusal.code}
            error |= refusal.fields
            self._json({"type": "error", "error": error}, refusal.status, refusal.headers)

    def _gemini(self, model, verb):
        """With no model in the path it is Code Assist, which wraps the request and each reply."""
        try:
            body = json.loads(self._read())
            if model and verb != "countTokens" and "model" in body:
                self.server.rejected.append("the model's name belongs in the path")
                raise Rejected(self.server.rejected[-1])
            inner = body.get("generateContentRequest", body) if model else body["request"]
            data = json.dumps({**inner, "model": model or body.get("model")})
            request = self._admit(data, "gemini", verb == "countTokens")
            request.envelope = None if model else body
            if verb == "countTokens":
                self.server.counted.append(request)
                self._json({"totalTokens": request.tokens})
                return
            self.server.requests.append(request)
            reply, response = self._respond(request)
        except Rejected as refusal:
            error = {"code": refusal.status, "message": str(refusal), "status": "INVALID_ARGUMENT"}
            self._json({"error": error}, refusal.status, refusal.headers)
            return
        chunks = [response] if verb == "generateContent" else list(gemini_chunks(response))
        if not model:
            chunks = [{"response": chunk, "traceId": "trace"} for chunk in chunks]
        if verb == "generateContent":
            self._json(chunks[0])
        elif "alt=sse" in self.path:
            self._stream((f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks), reply.pause)
        else:
            self._json(chunks)

    def _read(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        data = b""
        while size := int(self.rfile.readline(), 16):
            data += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return data

    def _admit(self, data, api, counting):
        if api is None:
            raise Rejected("no such route", 404)
        try:
            body = json.loads(
                gzip.decompress(data) if self.headers.get("Content-Encoding") == "gzip" else data
            )
            if self.headers.get("Content-Encoding") not in (None, "gzip", "identity"):
                raise Rejected("unsupported Content-Encoding", 415)
            request = picture(body, api) if counting else check(body, api, self.server.rules)
        except (Rejected, ValueError, OSError) as error:
            self.server.rejected.append(str(error))
            raise error if isinstance(error, Rejected) else Rejected(f"unreadable body: {error}") from None
        request.path, request.headers = (
            self.path,
            {name.lower(): value for name, value in self.headers.items()},
        )
        return request

    def _respond(self, request):
        try:
            reply = as_reply(self.server.script(request))
        except Rejected:
            raise
        except Exception as error:
            self.server.script_errors.append(error)
            raise Rejected(f"the script failed: {error!r}") from error
        request.cache = self.server.cache.use(request)
        return reply, respond(request, reply, request.cache)

    def _answer(self, request):
        reply, response = self._respond(request)
        try:
            if request.body.get("stream"):
                self._stream(events(request, response), reply.pause)
            else:
                self._json(response)
        except ConnectionError:
            self.server.dropped.append(request)
            raise

    def _stream(self, lines, pause):
        self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for line in lines:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line.encode()))
            time.sleep(pause)
        self.wfile.write(b"0\r\n\r\n")

    def _json(self, value, status=200, headers=None):
        data = json.dumps(value).encode()
        self._head(
            status, {"Content-Type": "application/json", "Content-Length": len(data), **(headers or {})}
        )
        self.wfile.write(data)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
