"""Call a model server that speaks OpenAI's API, such as Ollama or llama.cpp."""

import json
import os
from typing import Any
from urllib.parse import urlsplit

from noema_node.model import limits, names
from noema_node.model.errors import NoemaError


def is_local(endpoint: str) -> bool:
    return names.is_loopback(urlsplit(endpoint).hostname)


def post(endpoint: str, route: str, body: dict[str, Any], seconds: float) -> Any:
    """No proxy and no redirect is followed, so text goes to the named server and no other."""
    import http.client

    url = urlsplit(endpoint)
    path = (url.path.rstrip("/").removesuffix(route) or "/v1") + route
    headers = {"Content-Type": "application/json"}
    if key := os.environ.get("NOEMA_MODEL_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection = kind(url.netloc, timeout=seconds)
    try:
        connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        data = response.read(limits.MESSAGE_BYTES)
        if response.status != 200:
            raise NoemaError(f"{endpoint} answers HTTP {response.status}. Check the model's name")
        return json.loads(data)
    except (OSError, http.client.HTTPException) as error:
        raise NoemaError(f"{endpoint} does not answer ({error}). Is its server running?") from error
    except (ValueError, RecursionError) as error:
        raise NoemaError(f"{endpoint} does not answer in JSON. Check the address") from error
    finally:
        connection.close()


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
        "max_tokens": 1500,
    }
    answer = post(endpoint, "/chat/completions", request, 300)
    try:
        return json.loads(answer["choices"][0]["message"]["content"])
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise NoemaError("the model's answer is not the JSON that was asked for") from error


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
