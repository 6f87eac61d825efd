"""The folders that a session worked in: whether one opted out, and which turns belong to which."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from noema_node.importers.records import GAP, Record, Step
from noema_node.recall import project as projects

OPT_OUT = ".noema-no-capture"
_UNSPOKEN = ("session", "model input")


def is_opted_out(path: str) -> bool:
    """For a file or a folder, by the name that was used for it or by its real one."""
    if not _is_usable(path):
        return False
    both = (Path(path), Path(os.path.realpath(path)))
    return any(os.path.lexists(p / OPT_OUT) for one in both for p in (one, *one.parents))


def _is_usable(path: str) -> bool:
    return os.path.isabs(path) and path.isprintable() and len(path) < 4096


class Places:
    """A *place* is the top of a repository, or a plain folder with the folders in it."""

    def __init__(self, cortex: Path | None, known: Iterable[str] = ()) -> None:
        self._cortex, self._of = cortex, {place: place for place in known}

    def of(self, folder: str) -> str:
        if _is_usable(folder) and folder not in self._of:
            here = Path(os.path.realpath(folder))
            around = (
                place
                for place in self._of.values()
                if here.is_relative_to(place) and not projects.is_home_or_root(place)
            )
            top = projects.top(here) if projects.of(here, self._cortex) else None
            self._of[folder] = str(top or next(around, here))
        return self._of.get(folder, "")


class Turn(NamedTuple):
    """The number of its first record, and the place where it ended, if the transcript says."""

    start: int
    place: str


def turns(read: Iterable[tuple[Record, list[Step]]], places: Places) -> list[Turn]:
    """A turn that moves to another project is about that one, from its request on."""
    found, place = list[Turn](), ""
    for number, (record, steps) in enumerate(read):
        for step in steps:
            place = places.of(dict(step.more).get("cwd", "")) or place
        kinds = {step.kind for step in steps if ("aside", "") not in step.more}
        if kinds & {"request", "interjection"} or record is GAP:
            found.append(Turn(number, place))
        elif kinds.difference(_UNSPOKEN):
            found[-1:] = [Turn(found[-1].start if found else number, place)]
    return found


def only_in(place: str, found: list[Turn], source: Iterable[Record]) -> Iterator[Record]:
    """What precedes the first turn sets the session up, so every place gets it."""
    starts, now = dict(found), place
    for number, record in enumerate(source):
        now = starts.get(number, now)
        if now == place or record is GAP:
            yield record
