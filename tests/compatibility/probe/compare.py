"""Find where a later surface breaks the promises of an earlier one. Additions break nothing."""

# Annotations that take in everything that these others do.
_WIDER = {"Sequence": {"Collection", "Iterable"}, "int": {"float"}}


def _accepts(old, new):
    anything = {"Any", "object"}
    return all({name, *_WIDER.get(name, ()), *anything} & {*new} for name in old)


def _no_more(old, new):
    return {*new} <= {*old}


def _no_fewer(old, new):
    return {*old} <= {*new}


def _same(old, new):
    return old == new and type(old) is type(new)


_UPPER, _LOWER = ("maximum", "maxLength", "maxItems"), ("minimum", "minLength", "minItems")
# How a fact may change. Any other has to stay as it is.
_RULES = {
    "accepts": _accepts,
    "bases": _no_fewer,
    "choices": _no_fewer,
    "required": _no_more,
    "returns": _no_more,
    **dict.fromkeys(_UPPER, lambda old, new: new >= old),
    **dict.fromkeys(_LOWER, lambda old, new: new <= old),
}
# These narrow what a caller may send, so one may go and none may appear.
_LIMITS = ("choices", "pattern", "required", *_UPPER, *_LOWER)


def _shape_breaks(path, old, new):
    for key, types in old.items():
        if key not in new:
            yield f"{path} {key}: is gone"
        elif not _no_more(types.split("|"), new[key].split("|")):
            yield f"{path} {key}: was {types}, is {new[key]}"


def _breaks(path, old, new):
    for fact in sorted({*old, *new}):
        if fact not in old:
            if fact in _LIMITS and new[fact] != []:
                yield f"{path}: {fact} is new, and is {new[fact]!r}"
        elif fact not in new:
            if fact not in _LIMITS:
                yield f"{path}: {fact} was {old[fact]!r}, and is gone"
        elif fact == "shape":
            yield from _shape_breaks(path, old[fact], new[fact])
        elif not _RULES.get(fact, _same)(old[fact], new[fact]):
            yield f"{path}: {fact} was {old[fact]!r}, is {new[fact]!r}"


def breaks(old, new):
    """One line for each break, which begins with its path."""
    found = []
    for path, facts in old.items():
        found += _breaks(path, facts, new[path]) if path in new else [f"{path}: is gone"]
    return found
