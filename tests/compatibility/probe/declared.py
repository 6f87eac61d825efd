"""What the Python API and the command line declare. Nothing is called here."""

import dataclasses
import inspect
import types
import typing
from importlib.metadata import entry_points

import click

import noema_node

_SPECIAL = ("__enter__", "__exit__")


def _exported():
    return {name: getattr(noema_node, name) for name in noema_node.__all__}


def _types(hint):
    """The outer types of an annotation, so that it does not matter how or where it is spelt."""
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType):
        return sorted({name for part in typing.get_args(hint) for name in _types(part)})
    if origin is typing.Literal:
        return sorted({type(value).__name__ for value in typing.get_args(hint)})
    if hint is typing.Self:
        return ["Cortex"]
    return ["dict" if typing.is_typeddict(hint) else (origin or hint).__name__]


def signature(path, function, bound=False):
    """A parameter has a `position`, or can be given as a `keyword`, or both."""
    hints = typing.get_type_hints(function, localns=_exported())
    found = {path: {"required": []}}
    if "return" in hints and function.__name__ != "__init__":
        found[path]["returns"] = _types(hints["return"])
    for position, one in enumerate([*inspect.signature(function).parameters.values()][bound:]):
        if stars := {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind):
            found[f"{path}({stars})"] = {}
            continue
        facts = found[f"{path}({one.name})"] = {}
        if one.kind != one.KEYWORD_ONLY:
            facts["position"] = position
        if one.kind != one.POSITIONAL_ONLY:
            facts["keyword"] = True
        if one.default is one.empty:
            found[path]["required"].append(one.name)
        else:
            facts["default"] = repr(one.default)
        if one.name in hints:
            facts["accepts"] = _types(hints[one.name])
    return found


def _is_public(kind):
    return kind.__module__ == "builtins" or kind in _exported().values()


def python_class(path, kind):
    bases = [base.__name__ for base in kind.__mro__[1:-1] if _is_public(base)]
    found = {}
    if inspect.isfunction(kind.__init__):
        found |= signature(path, kind.__init__, bound=True)
    found.setdefault(path, {})["bases"] = sorted(bases)
    if dataclasses.is_dataclass(kind):
        found[path]["frozen"] = kind.__dataclass_params__.frozen
        hints = typing.get_type_hints(kind, localns=_exported())
        for field in dataclasses.fields(kind):
            found[f"{path}.{field.name}"] = {"kind": "field", "returns": _types(hints[field.name])}
            if field.init and field.default_factory is not dataclasses.MISSING:
                found[f"{path}({field.name})"]["default"] = repr(field.default_factory())
    for name in dir(kind):
        member, place = inspect.getattr_static(kind, name), f"{path}.{name}"
        if name.startswith("_") and name not in _SPECIAL:
            continue
        if isinstance(member, property):
            found |= signature(place, member.fget, bound=True)
            found[place]["kind"] = "property"
        elif isinstance(member, classmethod | staticmethod):
            found |= signature(place, member.__func__, bound=isinstance(member, classmethod))
            found[place]["kind"] = "class method"
        elif inspect.isfunction(member):
            found |= signature(place, member, bound=True)
            found[place]["kind"] = "method"
    return found


def python():
    found = {"python __version__": {"returns": [type(noema_node.__version__).__name__]}}
    for name, value in _exported().items():
        if inspect.isclass(value):
            found |= python_class(f"python {name}", value)
        elif inspect.isfunction(value):
            found |= signature(f"python {name}", value)
        else:
            found[f"python {name}"] = {"returns": [type(value).__name__]}
    return found


def _parameter(parameter):
    info = parameter.to_info_dict()
    if info.get("is_flag"):
        return {"takes": "nothing", "default": bool(info["default"])}
    kind = parameter.type
    facts = {"takes": "text", "default": info["default"]}
    if isinstance(kind, click.Choice):
        facts["choices"] = sorted(map(str, kind.choices))
        facts |= {} if kind.case_sensitive else {"any_case": True}
    elif kind.name.startswith(("integer", "float", "boolean")):
        facts["takes"] = kind.name.split()[0]
        bounds = {"minimum": getattr(kind, "min", None), "maximum": getattr(kind, "max", None)}
        facts |= {key: bound for key, bound in bounds.items() if bound is not None}
    if parameter.multiple or parameter.nargs == -1:
        facts["repeats"] = True
    if parameter.nargs > 1:
        facts["takes"] += f" {parameter.nargs} times"
    return facts


def command(path, one, parent=None):
    """An argument is known by its position, since no caller sees its name."""
    context = click.Context(one, parent, **one.context_settings)
    found, position = {path: {"required": []}}, 0
    for parameter in one.get_params(context):
        names = [*parameter.opts, *parameter.secondary_opts]
        if isinstance(parameter, click.Argument):
            names = [f"<{(position := position + 1)}>"]
        found |= {f"{path} {name}": _parameter(parameter) for name in names}
        found[path]["required"] += names[:1] * parameter.required
    for name in one.list_commands(context) if isinstance(one, click.Group) else ():
        found |= command(f"{path} {name}", one.get_command(context, name), context)
    return found


def command_line():
    from noema_node.cli import main, noema

    (script,) = {point.load() for point in entry_points(group="console_scripts", name="noema")}
    return {"script noema": {"runs_main": script is main}} | command("command noema", noema)
