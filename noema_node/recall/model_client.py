"""Call a model server that speaks OpenAI's API, such as Ollama or llama.cpp."""

import json
import os
import string
from typing import Any
from urllib.parse import quote, urlsplit

from noema_node.model import limits, names
from noema_node.model.errors import NoemaError
from noema_node.model.text import secrets

_ANSWER_TOKENS = 1500


def is_local(endpoint: str) -> bool:
    return names.is_loopback(urlsplit(endpoint).hostname)


def post(endpoint: str, route: str, body: dict[str, Any], seconds: float) -> Any:
    """No proxy and no redirect is followed, so text goes to the named server and no other."""
    import http.client
    import ssl

    url = urlsplit(endpoint)
    path = (url.path.rstrip("/").removesuffix(route) or "/v1") + route
    target = quote(f"{path}?{url.query}" if url.query else path, safe=string.punctuation)
    # Some servers take their key in the query.
    server = endpoint.partition("?")[0]
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("NOEMA_MODEL_KEY", "").strip():
        if not (key.isascii() and key.isprintable()):
            raise NoemaError("NOEMA_MODEL_KEY has a character that no key has. Set it again")
        headers["Authorization"] = f"Bearer {key}"
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection = kind(url.netloc, timeout=seconds)
    try:
        connection.request("POST", target, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        data = response.read(limits.MESSAGE_BYTES)
        if response.status != 200:
            raise NoemaError(
                f"{server} answers HTTP {response.status}{_reason(data, key)}. "
                + _next_step(response.status, bool(key), response.getheader("Retry-After", ""))
            )
        return json.loads(data)
    except TimeoutError as error:
        raise NoemaError(
            f"{server} does not answer within {seconds:g} s. Check the address, or use a "
            "smaller model"
        ) from error
    except ssl.SSLError as error:
        raise NoemaError(
            f"{server} cannot be reached over TLS ({error.reason}). Check its certificate, and "
            "whether its address starts with http:// instead"
        ) from error
    except (OSError, http.client.HTTPException) as error:
        raise NoemaError(f"{server} does not answer ({error}). Is its server running?") from error
    except (ValueError, RecursionError) as error:
        raise NoemaError(f"{server} does not answer in JSON. Check the address") from error
    finally:
        connection.close()


def _reason(data: bytes, key: str) -> str:
    """The server's own words for a refusal, which may quote the key."""
    try:
        answer = json.loads(data)
    except (ValueError, RecursionError):
        return ""
    match answer:
        case (
            {"error": {"message": str(said)}}
            | [{"error": {"message": str(said)}}]
            | {"error": str(said)}
            | {"message": str(said)}
            | {"detail": str(said)}
        ) if said.strip():
            said = secrets.redact(names.printable(said.replace(key, "…") if key else said))
            return f" ({' '.join(said.split())[:200]})"
    return ""


def _next_step(status: int, has_key: bool, retry_after: str) -> str:
    if status in (401, 403):
        if has_key:
            return "It refuses the key in NOEMA_MODEL_KEY. Check that key and what it may use"
        return "It wants a key. Put one in NOEMA_MODEL_KEY"
    if status in (402, 429):
        when = f"in {retry_after} s" if retry_after.isdecimal() else "later"
        return f"Its rate limit or your quota is used up. Try again {when}"
    if status == 404:
        return "Check the address and the model's name"
    if status >= 500:
        return "The server has failed or is busy. Try again later, or read its log"
    if status < 400:
        return "Noema follows no redirect, so give the final address"
    return "It refuses the request. Check that the model can do this, and take this much text"


def chat(endpoint: str, model: str, instruction: str, material: str, schema: dict[str, Any]) -> Any:
    """Ask for JSON in a schema. Not every server enforces it, so the caller has to check it."""
    request = {
        "model": model,
        "messages": [
            {"role": "system", "content": instruction},
            {"role": "user", "content": material},
        ],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "strict": True, "schema": schema},
        },
        "temperature": 0,
        "max_tokens": _ANSWER_TOKENS,
    }
    answer = post(endpoint, "/chat/completions", request, 300)
    try:
        return json.loads(answer["choices"][0]["message"]["content"])
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise NoemaError(_why_unusable(answer)) from error


def _why_unusable(answer: Any) -> str:
    match answer:
        case {"choices": [{"finish_reason": "length"}, *_]}:
            return (
                f"the model stopped at its length limit ({_ANSWER_TOKENS:,} tokens, or the end of "
                "its context). Give it a larger context, or use a model that reasons less"
            )
        case {
            "choices": [{"finish_reason": "content_filter"} | {"message": {"refusal": str()}}, *_]
        }:
            return "the model, or its server's filter, declined to answer. Try another model"
    return "the model's answer is not the JSON that was asked for"


def fits(value: Any, schema: dict[str, Any]) -> bool:
    """Check the little of JSON Schema that is asked for here: strings, lists and objects."""
    match value, schema["type"]:
        case str(), "string":
            long_enough = len(value.strip()) >= schema.get("minLength", 0)
            return bool(long_enough and len(value) <= schema.get("maxLength", len(value)))
        case list(), "array":
            return all(fits(item, schema["items"]) for item in value)
        case dict(), "object":
            return all(fits(value.get(key), inner) for key, inner in schema["properties"].items())
    return False
