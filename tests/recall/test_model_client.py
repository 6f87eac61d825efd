"""What a model server's refusals are reported as."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import chat_reply, configure

from noema_node.model.errors import NoemaError
from noema_node.recall import model_client
from noema_node.store.config import cortex_md


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.paths.append(self.path)
        status, answer = self.server.answer
        self.send_response(status)
        self.send_header("Retry-After", "20")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(stack):
    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(server.shutdown)
    return server


def ask(endpoint):
    return model_client.chat(endpoint, "model", "Answer.", "Text.", {})


def stopped(reason, content):
    return {"choices": [{"finish_reason": reason, "message": {"content": content}}]}


@pytest.mark.parametrize(
    ("status", "answer", "key", "causes"),
    [
        (401, "no", "", ["401", "It wants a key"]),
        (401, {"error": {"message": "Bad hush"}}, "hush\n", ["(Bad …)", "refuses the key"]),
        (429, {"error": "Slow down"}, "", ["Slow down", "rate limit", "in 20 s"]),
        (404, {}, "", ["model's name"]),
        (400, [{"error": {"message": "Too long"}}], "", ["Too long"]),
        (503, None, "", ["busy"]),
        (307, None, "", ["redirect"]),
        (200, stopped("length", '{"title": "Ki'), "", ["length limit"]),
        (200, stopped("length", None), "", ["length limit"]),
        (200, stopped("content_filter", None), "", ["declined"]),
        (200, stopped("stop", "Sure!"), "", ["not the JSON"]),
        (200, {}, "hush\nhush", ["NOEMA_MODEL_KEY has a character"]),
    ],
)
def test_a_failure_is_given_its_true_cause(server, monkeypatch, status, answer, key, causes):
    server.answer = status, answer
    monkeypatch.setenv("NOEMA_MODEL_KEY", key)
    with pytest.raises(NoemaError) as failure:
        ask(f"{server.url}/v1?key=hush")
    said = str(failure.value)
    assert all(cause in said for cause in causes) and "hush" not in said
    assert ("model's name" in said) == (status == 404)


@pytest.mark.parametrize("path", ["/deployments/m", "/deployments/m/chat/completions"])
def test_the_query_of_an_endpoint_is_sent(server, path):
    server.answer = 200, chat_reply({"title": "Kiln"})
    assert ask(f"{server.url}{path}?api-version=2024-10-21&x=a%20b") == {"title": "Kiln"}
    assert server.paths == ["/deployments/m/chat/completions?api-version=2024-10-21&x=a%20b"]


def test_the_settings_keep_the_query_of_a_model_endpoint(a):
    url = "http://127.0.0.1:1/deployments/m?api-version=2024-10-21"
    configure(a, "search", embedding_endpoint=url)
    configure(a, "consolidation", local_llm_endpoint=url)
    settings = cortex_md.read(a.path)
    assert settings.search.endpoint == settings.consolidation.endpoint == url
