"""Shorten what was said in a session, and find in it what is still open.

The cues are English, so nothing is found open in another language.
"""

import re

from noema_node.model import names
from noema_node.model.text import secrets
from noema_node.recall.pack import one_line, without_own_output

_READ_CHARS = 40_000
_INJECTED = re.compile(
    r"<(system-reminder|[\w-]{1,40}-hook|hook_\w{1,20}|local-command-\w+|command-\w+|bash-\w+|ide_\w+"
    r"|task-notification|teammate-message|(?:session|environment)_context|user_instructions"
    r"|turn_aborted|subagent_notification|oai-mem-citation)(?: [^<>]{0,200})?>.*?(?:</\1>|\Z)",
    re.S,
)
_FENCED = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*|\Z)", re.S | re.M)
_SHORT_CODE_LINES = 5
_LINKED_FILE = re.compile(r"\[([^\[\]\n]{1,200})\]\((?!http)[^()\n]{1,400}\)")
_HEADING = re.compile(
    r"#{1,6} +(.*)|(?:\d+\. +)?\*\*([^*]{1,80})\*\*:?|(?:\d+\. +)?(\w[^.:]{0,50}):"
)
_OPENING_CHEER = re.compile(
    r"\A(?:(?:perfect|great|excellent|done|all done|sure|ok(?:ay)?|got it"
    r"|(?:good|great) (?:catch|question)|you're (?:absolutely )?right)[!.]\s+)+",
    re.I,
)
_FILLER = re.compile(
    r"[-*_=|: ]+$|(?:let me know|feel free|hope th|is there anything|anything else|happy to help)",
    re.I,
)
_OPEN_HEADING = re.compile(
    r"(?:(?:optional|suggested|recommended|possible|natural) )?(?:next steps?|next|to-?dos?"
    r"|follow-?ups?)$"
    r"|(?:remaining|pending|outstanding|unresolved|blocke|known (?:issue|limit)|open (?:q|is|it|p)"
    r"|open$|still (?:open|to)|not (?:yet )?done|(?:what's |what is )?left)",
    re.I,
)
_OPEN_SENTENCE = re.compile(
    r"^\**(?:next(?: steps?)?|todo|open|remaining|follow-?up)\b\** ?[:,]|^next step\b|\bTODO\b"
    r"|\b(?:still (?:needs?|fails?|failing|open|missing|to do|broken|have to)"
    r"|not yet|remains? (?:to|open)|left to do|you(?:'ll| will| still) need to"
    r"|(?:I|we) (?:did not|didn't|have not|haven't|could not|couldn't|was(?: not|n't) able to) "
    r"(?:yet )?(?:run|test|verif|check|commit|push|finish|implement|fix|reproduc)\w*)\b",
    re.I,
)
_STEPS_IN_A_LINE = re.compile(r"\W*(?:next steps?|to-?do|remaining|follow-?ups?)\W*:\W*(.+)", re.I)
_ITEM = re.compile(r"^\s*(?:[-*•]|\d+[.)]) +(?:\[ \] )?")


def without_injected(text: str) -> str:
    """Hosts and hooks put their own text, and Noema's packs, into the user's messages."""
    # A notice of a finished task is the host's whole message, also the words after its tag.
    is_notice = text.lstrip().startswith("<task-notification>")
    return "" if is_notice else without_own_output(_INJECTED.sub("", text))


def safe(text: str) -> str:
    """Redacted before anything cuts it, since half a secret is not recognised."""
    text = secrets.redact(names.printable(without_injected(text[: 2 * _READ_CHARS])))
    return text[:_READ_CHARS].replace("\r\n", "\n").replace("’", "'").strip()


def without_code(text: str) -> str:
    return _FENCED.sub("", text)


def ends(text: str, width: int) -> str:
    """On one line. After a long paste, the request is often at the end."""
    text, tail = " ".join(text.split()), width // 3
    return text if len(text) <= width else f"{one_line(text, width - tail - 1)} {text[-tail:]}"


def from_folder(text: str, folder: str) -> str:
    """Paths from the project's top are as clear as whole ones, and leave room for more."""
    top = re.escape(folder.rstrip("/"))
    return re.sub(rf"(?<![\w/]){top}/(?=[\w.])", "", text) if top and folder in text else text


def from_home(text: str) -> str:
    return re.sub(r"(?<![\w/.~-])/(?:Users|home)/[\w.-]+/", "~/", text)


def sentences(line: str) -> list[str]:
    return re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+", line.strip())


def _heading(line: str) -> str:
    found = _HEADING.fullmatch(line.strip())
    return re.sub(r"^[\W\d]+", "", "".join(found.groups(""))).strip("*: ") if found else ""


def _lines(text: str) -> list[str]:
    """Long code is in the repository already. A few lines are often the command to run."""

    def inline(block: re.Match[str]) -> str:
        code = [line.strip() for line in block[0].splitlines()[1:-1] if line.strip()]
        code = code if len(code) <= _SHORT_CODE_LINES else [f"{one_line(code[0], 80)} …"]
        return "\n".join(f"`{line}`" for line in code)

    text = _OPENING_CHEER.sub("", _LINKED_FILE.sub(r"\1", _FENCED.sub(inline, text)))
    return [line.rstrip() for line in text.splitlines() if line.strip() and not _FILLER.match(line)]


def shortened(text: str, width: int) -> str:
    """Its opening lines. Headings become bold, so that they cannot pass for the trace's own."""
    kept: list[str] = []
    for line in _lines(text):
        line = re.sub(r"^#{1,6} +\**(.*?)\**$", r"**\1**", line)
        if len(line) > width:
            kept += [one_line(line, width)] if width > 80 or not kept else []
            break
        kept.append(line)
        width -= len(line) + 1
    while len(kept) > 1 and (_heading(kept[-1]) or kept[-1].endswith(":")):
        kept.pop()
    return "\n".join(kept)


def split_open(text: str) -> tuple[str, list[str]]:
    """What a message concludes, and the points that it leaves open."""
    concluded, left, is_open = list[str](), list[str](), False
    for line in _lines(text):
        if heading := _heading(line):
            is_open = bool(_OPEN_HEADING.match(heading))
            concluded += [line] * (not is_open)
        elif is_open and (_ITEM.match(line) or line[0] in " `" or not left):
            left.append(_ITEM.sub("", line))
        else:
            is_open, said = False, sentences(_ITEM.sub("", line))
            found = [sentence for sentence in said if _OPEN_SENTENCE.search(sentence)]
            left += found
            rest = " ".join(sentence for sentence in said if sentence not in found)
            concluded += [rest] * bool(rest) if found else [line]
    points = (one_line(point, 240) for point in left)
    return "\n".join(concluded), [
        p for p in points if not re.match(r"(?i)none\b|no \w+ \w*\s?tasks", p)
    ]


def next_steps(text: str) -> list[str] | None:
    """The open points that a message lists as such, and not its caveats. None if it has no list."""
    lines = _lines(text)
    start = next((n for n, line in enumerate(lines) if _OPEN_HEADING.match(_heading(line))), None)
    if start is not None:
        return split_open("\n".join(lines[start:]))[1]
    for said in (sentence for line in lines for sentence in sentences(line)):
        if found := _STEPS_IN_A_LINE.match(said):
            steps = re.split(
                r"[,;] (?:and |then )*(?=\w+ \S)(?![^()]*\))", found[1][:2000].rstrip(".")
            )
            return [one_line(step, 240) for step in steps if not re.match(r"(?i)none\b", step)]
    return None


def caveats(text: str) -> list[str]:
    """The open points that `next_steps` does not give."""
    steps = next_steps(text) or []
    return [p for p in split_open(text)[1] if p not in steps and not _STEPS_IN_A_LINE.match(p)]
