"""A scripted model on loopback, in the wire formats of Anthropic, OpenAI and Google.

It keeps every request. Asked for a tool call, it makes one, and otherwise it gives its answer.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOL, ARGUMENTS = "search_traces", {"query": "glaze"}


def offered(request):
    """Noema's tools in a request, as pairs of a namespace and a name."""
    found = []
    for tool in request.get("tools", ()):
        inner = tool.get("tools") or tool.get("functionDeclarations")
        space = tool.get("name", "") if inner else ""
        found += [(space, each.get("name", "")) for each in inner or [tool]]
    # Claude Code lists them by name in a message, and sends a schema only when it is asked for.
    found += [("", name) for name in re.findall(r"mcp__noema__[a-z_]+", json.dumps(request))]
    return {(space, name) for space, name in found if "noema" in space + name}


def _anthropic(call, text):
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted"}
    if call:
        block = {"type": "tool_use", "id": "toolu_1", "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    reason = "tool_use" if call else "end_turn"
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(call, text):
    if call:
        item = {"type": "function_call", "call_id": "call_1", "name": call[1]}
        item |= {"arguments": json.dumps(ARGUMENTS)} | ({"namespace": call[0]} if call[0] else {})
    else:
        content = [{"type": "output_text", "text": text}]
        item = {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": 5000, "output_tokens": 10, "total_tokens": 5010}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}},
    ]


def _google(call, text):
    part = {"functionCall": {"name": call[1], "args": ARGUMENTS}} if call else {"text": text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return [{"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10}}]


_ROUTES = {"/messages": _anthropic, "/responses": _openai, "enerateContent": _google}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, path = self.server, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        wire = next((wire for end, wire in _ROUTES.items() if path.endswith(end)), None)
        if not wire:
            self.send_error(404)
            return
        model.requests.append(request := json.loads(body))
        tools = offered(request) if model.calls_tool else ()
        if call := next((tool for tool in tools if tool[1].endswith(TOOL)), None):
            model.calls_tool = False
        events = wire(call, model.answer)
        self.send_response(200)
        if path.endswith(":generateContent"):
            kind, text = "application/json", json.dumps(events[0])
        else:
            kind = "text/event-stream"
            text = "".join(
                f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n"
                for e in events
            )
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script("")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def script(self, answer, *, calls_tool=False):
        self.answer, self.calls_tool, self.requests = answer, calls_tool, []
