"""Lines and words as the merge sees them."""

import re

# Put before each line, so that adding words at the start of a line and adding a line above it are
# edits at two places. No text holds it, since it cannot be written as UTF-8.
START = "\udc00"

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003ffff"
)
_SPACES_AND_PUNCTUATION = (
    "\\x00-/:-@\\[-`{-\u00bf\u2000-\u206f\u3000-\u303f\uff01-\uff0f\uff1a-\uff20" + START
)
WORD = re.compile(f"[{_UNSPACED}]|[^{_UNSPACED}{_SPACES_AND_PUNCTUATION}]+")
TOKEN = re.compile(WORD.pattern + "| +|.", re.S)
UNSPACED = re.compile(f"[{_UNSPACED}]")
LETTER = re.compile(f"[^0-9{_UNSPACED}{_SPACES_AND_PUNCTUATION}]")
# A blank line, or a bullet or checkbox that waits for its text.
PLACEHOLDER = re.compile(START + r"?[ \t]*+(?:[-*+>]|[0-9]{1,9}[.)])?[ \t]*+(?:\[ \])?[ \t]*+\n?")
HEADING = re.compile(START + r"?#{1,6}[ \t]")
ANY_HEADING = re.compile(START + r"#{1,6}[ \t]")
# Its group is the indentation.
WRITTEN_LINE = re.compile(START + r"([ \t]*+)[^\n]++")
FENCE = re.compile(START + r"[ \t>]*+(?:```++(?![^`\n]*+`)|~~~|\$\$[ \t]*\n)")

_LINE = re.compile(r"[^\n]*\n")


def marked(body: str) -> str:
    """`body` is empty or ends in a line break."""
    return body and START + body[:-1].replace("\n", "\n" + START) + "\n"


def unmarked(text: str) -> str:
    return text.replace(START, "")


def lines(text: str) -> list[str]:
    """Only those that end in a line break."""
    return _LINE.findall(text, 0, text.rfind("\n") + 1)


def common_start(one: str, other: str) -> int:
    """The length of the longest text that both begin with."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def common_lines(one: str, other: str) -> int:
    """The length of the whole lines that both begin with."""
    return one.rfind("\n", 0, common_start(one, other)) + 1
