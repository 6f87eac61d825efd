"""Which files a node leaves alone, and why. A file that is left out is never read or changed."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from noema_node import lazy
from noema_node.model import attachment, limits, names

IGNORE_FILE = ".noemaignore"
MARKER = ".noema"
SET_ASIDE = ".held"
FILES_OFF = "attachments are off in this cortex; turn them on with `noema files --enable`"

_DEFAULT_FOLDERS = (
    "node_modules __pycache__ logseq/bak logseq/version-files @eaDir __MACOSX lost+found "
    "$RECYCLE.BIN System?Volume?Information"
)
_DEFAULT_FILES = (
    "*.sw[m-p] *.swx *~ #*# ~$* 4913 *.kate-swp *.crswap *___jb_tmp___ *___jb_old___ *.tmp "
    "Thumbs.db ehthumbs.db desktop.ini Icon\r *.part *.partial *.crdownload *.!sync ~syncthing~*"
)
# Files that Noema set aside, a cortex's keys, and the windows that Obsidian has open.
_LOCAL = lazy.pattern(
    rf"(?:~[0-9a-f]{{8}}(?:\.[^./]*)?\{SET_ASIDE}|/noema-[a-z]+\.key"
    r"|/\.obsidian[^/]*/workspace(?:[^/]*\.json)?)$"
)
_DOT_LITTER = lazy.pattern(r"\.(?:DS_Store|_.*|#.*|~lock\..*|.*\.(?:sw[a-px]|tmp|kate-swp))", re.S)


def _any_name(patterns: str) -> re.Pattern[str]:
    either = "|".join(map(fnmatch.translate, patterns.split(" ")))
    return re.compile(either, re.I)


_default_folder, _default_file = _any_name(_DEFAULT_FOLDERS), _any_name(_DEFAULT_FILES)


class FileSettings(NamedTuple):
    """What this node alone has chosen, in its `cortex.md`."""

    enabled: bool = False
    dot_folders: tuple[str, ...] = ()
    max_size: int | None = None
    exclude: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()

    def shared_folder_of(self, path: str) -> str | None:
        """The shared folder that a path from the cortex root lies in."""
        inside = (
            f for f in self.shared if names.nfc(path).startswith(names.join("active", f + "/"))
        )
        return next(inside, None)


class LeftOut(NamedTuple):
    """`kind` is `ignored` for what is not meant to sync, and `skipped` for what this node lacks."""

    kind: str
    reason: str


_BY_DEFAULT = LeftOut("ignored", f"it is ignored by default; `!NAME` in {IGNORE_FILE} undoes that")
_BY_RULE = LeftOut("ignored", f"it matches {IGNORE_FILE}")
_NEVER = LeftOut("ignored", "it belongs to this machine alone, and never syncs")
_EXCLUDED = LeftOut("skipped", "it matches `files.exclude` in this node's cortex.md")
UNIGNORED = LeftOut(
    "skipped",
    f"it was ignored until {IGNORE_FILE} changed elsewhere, and has never left this machine. "
    "Ignore it again, or run `noema sync --confirm-unignored` to sync it",
)
_RULES_AWAITED = LeftOut(
    "skipped", f"it waits for another machine's {IGNORE_FILE}, which has not arrived yet"
)
DOT_FOLDER = LeftOut(
    "ignored", "its name or folder begins with a dot; to sync it, list that in `files.dot_folders`"
)

# True if the patterns ignore a path, False if one with `!` takes it back, and None if none matches.
Matcher = Callable[[str], bool | None]


def matcher(patterns: Iterable[str]) -> Matcher:
    """Raises ValueError for a pattern that gitignore's syntax does not allow."""
    if not (lines := [names.nfc(line) for line in patterns if line.strip()]):
        return lambda path: None
    from pathspec import GitIgnoreSpec  # Slow to import, and most cortexes have no patterns.

    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except re.error as error:
        raise ValueError(f"a pattern cannot be read: {error}") from error
    return lambda path: spec.check_file(path).include


class IgnoreRules:
    """Paths are from the cortex root. With a `problem`, no file may be read or written at all.

    No peer may cause a file to leave this machine. So a file that was never synced is also left out
    if any `former` rules ignored it, and a new attachment is while other rules are `awaited`.
    The cortex of a shared folder also leaves out all that the `outer` rules do in that folder.
    """

    def __init__(
        self,
        text: str,
        settings: FileSettings,
        problem: str = "",
        former: tuple[str, ...] = (),
        awaited: bool = False,
        outer: "tuple[IgnoreRules, str] | None" = None,
    ) -> None:
        self.text, self.settings, self.problem, self.awaited = text, settings, problem, awaited
        self.former = [IgnoreRules(old, settings) for old in former]
        self._outer = outer
        inputs = repr((text, settings, former, awaited, outer and outer[0].fingerprint))
        self.fingerprint: str = f"{bool(text):d}" + names.sha256(inputs.encode())
        self._ignores, self._excludes = matcher(text.splitlines()), matcher(settings.exclude)
        self._folders: dict[tuple[str, bool], LeftOut | None] = {}

    def of_folder(self, path: str, *, is_new: bool) -> LeftOut | None:
        if path in names.AREAS.values():
            return None
        if (key := (path, is_new)) not in self._folders:
            above = self.of_folder(path.rpartition("/")[0], is_new=is_new)
            self._folders[key] = above or self._of_name(path, True, is_new)
        return self._folders[key]

    def of_file(self, path: str, size: int = 0, *, is_new: bool = False) -> LeftOut | None:
        """The defaults hold only for a file that `is_new`, so they drop nothing that is synced."""
        found = self._of_file(path, size, is_new)
        if self._outer and not (found or _is_divergence(path, "")):
            outer, folder = self._outer
            found = outer.of_file(
                names.join("active", f"{folder}/{names.split(path)[1]}"), size, is_new=is_new
            )
        if found or not is_new:
            return found
        if any(old.ignores(path) for old in self.former):
            return UNIGNORED
        may_wait = self.awaited and not (names.is_note(path) or is_ignore_file(path))
        return _RULES_AWAITED if may_wait else None

    def ignores(self, path: str) -> bool:
        return self._of_file(path, 0, True) in (_BY_RULE, _BY_DEFAULT)

    def _of_file(self, path: str, size: int, is_new: bool) -> LeftOut | None:
        above = self.of_folder(path.rpartition("/")[0], is_new=is_new)
        if any(_is_divergence(path, folder + "/") for folder in self.settings.shared):
            return _NEVER
        if (found := above or self._of_name(path, False, is_new)) or names.is_note(path):
            return found
        if path.startswith("trash/") or _LOCAL.search(path):
            return _NEVER
        if not self.settings.enabled:
            return LeftOut("skipped", FILES_OFF)
        if size > limits.ATTACHMENT_BYTES:
            return LeftOut("skipped", "it is over the limit of 16 GiB for an attachment")
        if size > (most := self.settings.max_size or size) and not is_ignore_file(path):
            limit = attachment.readable_size(most)
            return LeftOut("skipped", f"it is over {limit}, this node's `files.max_size`")
        return None

    def _of_name(self, whole: str, is_folder: bool, is_new: bool) -> LeftOut | None:
        path = names.split(whole)[1]
        name = path.rpartition("/")[2]
        if name[0] == ".":
            if is_ignore_file(whole) and not is_folder:
                return None
            if name.lower() == ".git" or name.startswith(MARKER) or _DOT_LITTER.fullmatch(name):
                return _NEVER
        if names.is_hidden(path) and not self._is_listed(path, name[0] == "."):
            return DOT_FOLDER
        if ruling := self._ignores(path + "/" * is_folder):
            return _BY_RULE
        if is_new and ruling is None and _is_default(path, is_folder):
            return _BY_DEFAULT
        return _EXCLUDED if self._excludes(path + "/" * is_folder) else None

    def _is_listed(self, path: str, has_dot: bool) -> bool:
        """Whether it is listed, leads to what is, or lies in that and has no dot of its own."""
        return any(
            f"{listed}/".startswith(f"{path}/") or (path.startswith(f"{listed}/") and not has_dot)
            for listed in self.settings.dot_folders
        )


def _is_divergence(path: str, folder: str) -> bool:
    """Whether it is where the cortex of that folder writes its divergences."""
    above, _, name = names.split(path)[1].rpartition("/")
    return above == folder[:-1] and name.startswith(names.DIVERGENCE) and names.is_markdown(name)


def _is_default(path: str, is_folder: bool) -> bool:
    *above, name = path.rsplit("/", 2)
    if is_folder:
        return any(map(_default_folder.match, (name, "/".join([*above[-1:], name]))))
    return not names.is_markdown(name) and bool(_default_file.match(name))


def is_ignore_file(path: str) -> bool:
    """Also its conflict copies, whose rules hold until one of the pair is removed."""
    own = names.join("active", IGNORE_FILE)
    return path == own or (path.startswith(own + attachment.CONFLICT_MARK) and path.count("/") == 1)
