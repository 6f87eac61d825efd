"""Declare a tool with a flat schema, and read its arguments as models really send them."""

import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from noema_node.api import NoemaError

Schema = dict[str, Any]
Result = dict[str, Any]
Function = Callable[..., Any]


def _schema(kind: str, description: str, **more: Any) -> Schema:
    given = {"type": kind, "description": description, **more}
    return {key: value for key, value in given.items() if value or value == 0}


def text(description: str, choices: Sequence[str] = ()) -> Schema:
    return _schema("string", description, enum=[*choices])


def texts(description: str) -> Schema:
    return _schema("array", description, items={"type": "string"})


def number(description: str, least: int, most: int = 10**9) -> Schema:
    return _schema("integer", description, minimum=least, maximum=most)


def flag(description: str) -> Schema:
    return _schema("boolean", description)


def objects(description: str, **properties: Schema) -> Schema:
    return _schema("array", description, items={"type": "object", "properties": properties})


def mapping(description: str) -> Schema:
    return _schema("object", description)


_KINDS: dict[str, Any] = {
    "string": str,
    "array": list,
    "integer": int,
    "boolean": bool,
    "object": dict,
}


def _coerced(name: str, schema: Schema, value: Any) -> Any:
    kind = schema["type"]
    if isinstance(value, str) and kind != "string":
        encoded = value
        with suppress(ValueError, RecursionError):
            value = json.loads(encoded)
        if kind == "array" and not isinstance(value, list):
            value = [item.strip() for item in encoded.split(",") if item.strip()]
    elif type(value) in (int, float) and kind == "string":
        value = str(value)
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not _KINDS[kind]:
        raise NoemaError(f"`{name}` must be of type {kind}.")
    if kind == "array":
        return [_coerced(name, schema["items"], item) for item in value if item is not None]
    if "enum" in schema and (value := value.lower()) not in schema["enum"]:
        raise NoemaError(f"`{name}` must be one of: {', '.join(schema['enum'])}.")
    if kind == "integer" and value < schema["minimum"]:
        raise NoemaError(f"`{name}` must be at least {schema['minimum']}.")
    return min(value, schema["maximum"]) if kind == "integer" else value


@dataclass(frozen=True)
class Tool:
    function: Function
    properties: dict[str, Schema]
    writes: bool
    destructive: bool

    @property
    def required(self) -> list[str]:
        declared = inspect.signature(self.function).parameters.values()
        return [p.name for p in declared if p.name in self.properties and p.default is p.empty]

    def listing(self) -> dict[str, Any]:
        hints = {"readOnlyHint": not self.writes, "openWorldHint": False}
        return {
            "name": self.function.__name__,
            "description": self.function.__doc__,
            "inputSchema": {
                "type": "object",
                "properties": self.properties,
                "required": self.required,
            },
            "annotations": hints | ({"destructiveHint": self.destructive} if self.writes else {}),
        }

    def read(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Null means absent, and so does an empty string where a choice or a number goes."""
        if unknown := arguments.keys() - self.properties.keys():
            known = ", ".join(self.properties) or "nothing"
            raise NoemaError(
                f"There is no argument `{min(unknown)[:60]}`. This tool takes: {known}."
            )
        given = {}
        for name, value in arguments.items():
            schema = self.properties[name]
            free_text = schema["type"] == "string" and "enum" not in schema
            if value is not None and (free_text or value not in ("", "null")):
                given[name] = _coerced(name, schema, value)
        if missing := [name for name in self.required if name not in given]:
            raise NoemaError(f"`{missing[0]}` is missing.")
        return given


class Toolbox(dict[str, Tool]):
    """A tool is named and described by its function."""

    def reading(self, **properties: Schema) -> Callable[[Function], Function]:
        return self._adder(properties, False, False)

    def writing(
        self, *, destructive: bool = False, **properties: Any
    ) -> Callable[[Function], Function]:
        return self._adder(properties, True, destructive)

    def _adder(
        self, properties: dict[str, Schema], writes: bool, destructive: bool
    ) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            self[function.__name__] = Tool(function, properties, writes, destructive)
            return function

        return add
