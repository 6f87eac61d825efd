"""Markdown as vaults write it: with wikilinks, callouts, tasks, highlights and comments."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin

_WIKILINK = re.compile(r"(!?)\[\[([^\[\]\r\n]{1,500})\]\]")
_MARKED = re.compile(r"==(?=\S)([^=\n]{1,500})(?<=\S)==|%%[^%]{0,2000}%%")
_BLOCK_NAME = re.compile(r"(?:^|\s)\^([A-Za-z0-9-]+)$")
_CALLOUT = re.compile(r"\[!([\w-]+)\]([+-]?)[ \t]*([^\n]*)\n?")
_TASK = re.compile(r"\[([^\]\n])\] ")
_TONES = {
    "good": "tip hint important success check done",
    "warn": "warning caution attention question help faq",
    "bad": "danger error failure fail missing bug",
}
CLASSES = {
    "div": {"callout", "callout-title", *_TONES},
    "details": {"callout", *_TONES},
    "summary": {"callout-title"},
    "li": {"task"},
    "span": {"box", "checked", "missing"},
    "section": {"footnotes"},
}


def anchor(heading: str) -> str:
    return "-".join(re.findall(r"\w+", heading.lower()))


def _html(text: str, kind: str = "html_block") -> Token:
    return Token(kind, "", 0, content=text)


def _wikilink(state: StateInline, silent: bool) -> bool:
    if not (found := _WIKILINK.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        target, *label = re.split(r"\\?\|", found[2], maxsplit=1)
        token = state.push("wikilink", "", 0)
        token.meta = {"target": target, "label": "".join(label), "embed": bool(found[1])}
    state.pos = found.end()
    return True


def _marked(state: StateInline, silent: bool) -> bool:
    if not (found := _MARKED.match(state.src, state.pos, state.posMax)):
        return False
    if found[1] and not silent:
        end = state.posMax
        state.push("mark_open", "mark", 1)
        state.pos, state.posMax = found.span(1)
        state.md.inline.tokenize(state)
        state.push("mark_close", "mark", -1)
        state.posMax = end
    state.pos = found.end()
    return True


def _blocks(state: StateCore) -> None:
    """Before inline parsing, while a paragraph's marks are still plain text."""
    tokens, quotes = list[Token](), list[Token]()
    for token in state.tokens:
        if token.type == "blockquote_open":
            quotes.append(token)
        elif token.type == "blockquote_close":
            token.tag = quotes.pop().tag
        elif token.type == "inline" and tokens and tokens[-1].type == "heading_open":
            tokens[-1].attrSet("id", anchor(token.content))
        elif token.type == "inline" and tokens and tokens[-1].type == "paragraph_open":
            outer = tokens[-2] if len(tokens) > 1 else token
            if found := _BLOCK_NAME.search(token.content):
                tokens[-1].attrSet("id", anchor(found[1]))
                token.content = token.content[: found.start()]
            if outer.type == "blockquote_open" and (found := _CALLOUT.match(token.content)):
                tokens[-1:-1] = _callout(outer, *found.groups())
                token.content = token.content[found.end() :]
            elif outer.type == "list_item_open" and (found := _TASK.match(token.content)):
                outer.attrSet("class", "task")
                look, said = ("box", "To do") if found[1] == " " else ("box checked", "Done")
                box = f'<span class="{look}" role="img" aria-label="{said}"></span>'
                token.content = box + token.content[found.end() :]
        tokens.append(token)
    state.tokens[:] = tokens


def _callout(quote: Token, kind: str, fold: str, title: str) -> list[Token]:
    """Turn a quotation into a callout, and return the tokens of its title."""
    tone = next((tone for tone, kinds in _TONES.items() if kind.lower() in kinds.split()), "")
    quote.tag, tag = ("details", "summary") if fold else ("div", "div")
    quote.attrs = {"class": f"callout {tone}", **({"open": ""} if fold == "+" else {})}
    words = Token("inline", "", 0, content=title or kind.capitalize(), children=[])
    return [_html(f'<{tag} class="callout-title">'), words, _html(f"</{tag}>")]


def parser() -> MarkdownIt:
    made = MarkdownIt("commonmark", {"breaks": True}).enable(["table", "strikethrough"])
    made.use(footnote_plugin)
    made.inline.ruler.before("link", "wikilink", _wikilink)
    made.inline.ruler.before("emphasis", "marked", _marked)
    made.core.ruler.before("inline", "blocks", _blocks)
    return made
