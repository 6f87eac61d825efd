"""Read a note's body as its editors do: the opening heading, links and inline tags."""

import re
from urllib.parse import unquote

from noema_node import lazy
from noema_node.model import names

# A pattern that begins with plain characters is searched many times faster than one that begins
# with `^` or a lookbehind. So those for the start of a line begin with the line break before it.
#
# A fence that is never closed runs to the end of the file, as in CommonMark.
_FENCED = lazy.pattern(
    r"\n[ \t>]*+(`{3,}+(?![^`\n]*+`)|~{3,}+)[^\n]*+"
    r"(?:\n[^\n]*+)*?(?:\n[ \t>]*+\1[`~]*+[ \t\r]*+$|\Z)",
    re.M,
)
_CODE_SPAN = lazy.pattern(r"`(?<!``)(`{0,7})(?!`)[^\n]{1,2000}?(?<!`)`\1(?!`)")
_OPENING_HEADING = lazy.pattern(
    r"(?:[ \t]*+[\r\n]|<!--(?:(?!-->).){0,2000}+-->)*+ {0,3}#[ \t]++([^\r\n]*+)", re.S
)
_WIKILINK = lazy.pattern(r"\[\[(?<!\\\[\[)([^\[\]\r\n]{1,500})\]\]")
_DESTINATION = r"(?:<([^<>\r\n]{1,1000})>|((?:[^\s()<]|\([^\s()]{0,200}\)){1,1000}+))"
_INLINE_LINK = lazy.pattern(rf"""\]\((?<!\\\]\() {{0,3}}{_DESTINATION}(?= {{0,3}}\)| ["'(])""")
_LINK_DEFINITION = lazy.pattern(
    rf"""\n {{0,3}}\[[^\]\n^]{{1,200}}\]: +{_DESTINATION}(?=[ \r]*$| ["'(])""", re.M
)
_HTML_SOURCE = lazy.pattern(
    r"""<(?:img|audio|video|source) [^<>]{0,500}?\bsrc=(?:"([^"<>]{1,1000})"|'([^'<>]{1,1000})')"""
)
_ELSEWHERE = lazy.pattern(r"[A-Za-z][A-Za-z0-9+.-]*:|//")
# Any character but spaces and punctuation, so that marks and emoji belong to a tag.
_TAG = lazy.pattern(
    r"#(?<!\S#)([^\s!-,.:-@\[-^`{-~\u00ab\u00bb\u2010-\u206f\u3001-\u301f\uff01-\uff20]{1,200}+)"
)
# A tag may also follow an HTML tag or a wikilink, since those are taken for a space.
_MAY_BE_TAG = lazy.pattern(r"#(?<![^\s>\]]#)[^\s#]")
# Headings, HTML tags, wikilinks, and code that is set off by its indent.
_HOLDS_NO_TAG = lazy.pattern(
    r"\n {0,3}#{1,6}[ \t].*|<[A-Za-z][^<>\n]{0,1000}>|\[\[[^\[\]\n]{1,500}\]\]"
    r"|\n\r?(?:\n(?: {4}|\t)(?![ \t]*+(?:[-*+]|\d{1,9}[.)]) ).*+)+"
)


def without_fences(text: str) -> str:
    # One character is looked for many times faster than three.
    has_any = any(mark in text and mark * 3 in text for mark in "`~")
    return _FENCED.sub("\n", "\n" + text)[1:] if has_any else text


def _without_code(text: str) -> str:
    return _CODE_SPAN.sub("`", without_fences(text))


def opening_heading(body: str) -> str:
    """A level-one heading with nothing but blank lines and comments above it."""
    words = found[1].split() if (found := _OPENING_HEADING.match(body)) else []
    return " ".join(words[:-1] if words and not words[-1].strip("#") else words)


def link_key(target: str) -> str:
    """A link's target in the form in which it is compared with names and paths."""
    return names.fold_case(target.strip()).removesuffix(".md")


def wikilink_target(inside: str) -> str:
    """Without the label or the heading that may follow it."""
    return re.split(r"\\?\||#", inside)[0]


def links(text: str) -> list[str]:
    """The keys of wikilinks, embeds and markdown links to other files, outside code."""
    if not any(mark in text for mark in ("[[", "](", "]: ", "src=")):
        return []
    prose = "\n" + _without_code(text)
    targets = [*map(wikilink_target, _WIKILINK.findall(prose))]
    for pattern in (_INLINE_LINK, _LINK_DEFINITION, _HTML_SOURCE):
        for destination in map("".join, pattern.findall(prose)):
            if not _ELSEWHERE.match(destination):
                targets.append(unquote(destination.partition("#")[0]))
    return [key for key in dict.fromkeys(map(link_key, targets)) if key.rpartition("/")[2]]


def tags(body: str) -> list[str]:
    """`#urgent` and `#area/kiln`. A number such as `#123` is no tag."""
    if not _MAY_BE_TAG.search(body):
        return []
    prose = _HOLDS_NO_TAG.sub(" ", "\n" + _without_code(body))
    found = (tag.strip("/") for tag in _TAG.findall(prose))
    return [tag for tag in found if tag.strip("0123456789-/")]
