"""Trace ids, the paths of trace files, and the names of this machine."""

import hashlib
import re
import unicodedata
from functools import lru_cache

from noema_node import lazy
from noema_node.model.errors import NoemaError

AREAS = {"active": "traces", "archive": "archive/traces", "trash": "trash/traces"}
DIVERGENCE = "divergence--"
ATTACHMENT = "file--"
EMPTY_DIGEST = hashlib.sha256().hexdigest()

# ASCII only: whether an event is void must not depend on a node's Unicode tables.
_ID = lazy.pattern(r"[a-z0-9][a-z0-9-]{0,199}")
_DATED = lazy.pattern(r"[0-9]{8}-[a-z0-9][a-z0-9-]{0,190}")
_BAD_CHARACTER = lazy.pattern(r"[\x00-\x1f\x7f\\\ud800-\udfff]")
_SUFFIXED = lazy.pattern(r"~[0-9a-f]{8}(?:\.[^./]*)?$")
_EXTENSION = lazy.pattern(r"(?<=[^/])\.[A-Za-z0-9_-]{1,16}\Z")
# What editors and file managers call a new file, in their most used languages.
_PLACEHOLDER = lazy.pattern(
    "(?:untitled|unnamed|new|unbenannt|neue[sr]?|sans (?:titre|nom)|nouve(?:au|lle)|sin t[ií]tulo"
    "|nuev[oa]|sem t[ií]tulo|nov[oa]|senza (?:titolo|nome)|naamloos|bez (?:nazwy|tytułu)|başlıksız"
    "|без (?:названия|имени|назви)|нов(?:ая|ый)|未命名|无标题|新建"
    "|無題(?:のファイル)?|무제(?: 파일)?)"
    "(?: ?(?:note|file|page|text|document|notiz|datei|nota|заметка|笔记))*[ _(-]*[0-9]*[)]?"
)
_SLUG_CHARS = 60


@lru_cache(maxsize=4)
def sha256(data: bytes) -> str:
    """One write asks for the digests of its old and its new text several times each."""
    return hashlib.sha256(data).hexdigest()


def is_id(text: str) -> bool:
    """Whether an event may name this trace. Divergences are derived, so none may name one."""
    return bool(_ID.fullmatch(text)) and not text.startswith(DIVERGENCE)


def is_attachment_id(trace_id: str) -> bool:
    """A trace is a note or an attachment for all its life, and its id says which."""
    return trace_id.startswith(ATTACHMENT)


def is_dated_id(text: str) -> bool:
    return bool(_DATED.fullmatch(text))


def slug(text: str) -> tuple[str, bool]:
    """Return an ASCII slug, and whether it kept every letter."""
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c)
    )
    words = "-".join(re.findall(r"[a-z0-9]+", plain))
    whole = 0 < len(words) <= _SLUG_CHARS and all(c.isascii() for c in plain if c.isalnum())
    return words[:_SLUG_CHARS].rstrip("-") or "trace", whole


def title_id(title: str, day: str, counter: int) -> str:
    """Name a new trace. A hash keeps apart titles that differ only where the slug is blind."""
    words, whole = slug(title)
    mark = "" if whole else "-" + sha256(title.encode())[:6]
    return f"{day}-{words}{mark}" + (f"-{counter}" if counter > 1 else "")


def path_id(path: str, counter: int | str) -> str:
    """Name a file that brings no id. Every machine that holds the file picks the same one."""
    prefix = "" if is_note(path) else ATTACHMENT
    return f"{prefix}{slug(stem(path))[0]}-{sha256(f'{path}:{counter}'.encode())[:10]}"


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def fold_case(text: str) -> str:
    """The form in which names are compared, as the strictest file system would."""
    return nfc(nfc(text).casefold())


def stem(path: str) -> str:
    """What a link calls a file: its name, without `.md`."""
    name = path.rpartition("/")[2]
    return name[:-3] if is_markdown(name) else name


def is_placeholder(path: str) -> bool:
    """Whether a note has the name that its editor gives to every new one."""
    return bool(_PLACEHOLDER.fullmatch(nfc(stem(path)).lower()))


def is_markdown(name: str) -> bool:
    return name[-3:].lower() == ".md"


def is_hidden(path: str) -> bool:
    """Whether a path is, or lies under, a name that begins with a dot."""
    return path.startswith(".") or "/." in path


def is_note(path: str) -> bool:
    """Any other file is an attachment, also markdown in a dot folder."""
    return is_markdown(path) and not is_hidden(path)


def is_safe(path: str) -> bool:
    """Whether a path stays within its area. Every path from a peer passes through here."""
    if len(path) > 1024 or _BAD_CHARACTER.search(path):
        return False
    parts = path.split("/")
    return all(part not in ("", ".", "..") and len(part.encode()) <= 255 for part in parts)


def join(area: str, path: str) -> str:
    return f"{AREAS[area]}/{path}"


def split(path: str) -> tuple[str, str]:
    """Turn a path from the cortex root into its area and its NFC path within that area."""
    for area, folder in AREAS.items():
        if path.startswith(folder + "/"):
            return area, nfc(path[len(folder) + 1 :])
    raise ValueError(f"{path} is in no area")


def marked(path: str, mark: str) -> str:
    """Put an ASCII mark before the extension. The name is cut to stay within 255 bytes."""
    extension = found[0] if (found := _EXTENSION.search(path)) else ""
    folder, slash, name = path.removesuffix(extension).rpartition("/")
    name = name.encode()[: 252 - len(mark + extension)].decode(errors="ignore")
    return f"{folder}{slash}{name}{mark}{'.md' if is_markdown(path) else extension}"


def suffixed(path: str, trace_id: str, attempt: int = 1) -> str:
    """Where a trace goes when another keeps the path that both claim."""
    return marked(path, "~" + sha256(f"{trace_id}:{attempt}".encode())[:8])


def folder_of(path: str) -> str:
    """With its closing slash, so that `Work/` is no prefix of `Workshop/`. The top is empty."""
    return path[: path.rfind("/") + 1]


def as_folder(given: str) -> str:
    """A folder among the notes as a person types it, in the form of `folder_of`."""
    folder = nfc(given).replace("\\", "/").removeprefix("./").rstrip("/")
    if not is_safe(folder):
        raise NoemaError(
            f"{given!r} is not a folder among the notes. Write it like Work or Work/Kiln"
        )
    return folder + "/"


def folders_above(path: str) -> list[str]:
    """From the outermost to the one that holds the file."""
    return [path[:end] for end, character in enumerate(path) if character == "/"]


def looks_suffixed(path: str) -> bool:
    return bool(_SUFFIXED.search(path))


def printable(path: str) -> str:
    """A name as the system gave it, with any bytes that are not UTF-8 marked."""
    return path.encode(errors="replace").decode()


def is_utf8(path: str) -> bool:
    return path.isascii() or printable(path) == path


def is_loopback(host: str | None) -> bool:
    import ipaddress

    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
