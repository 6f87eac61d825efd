"""Turn a note into HTML that runs nothing and loads nothing from outside.

Notes come from peers and agents. Whatever the parser makes of one, the sanitiser has the last word.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import nh3
from markdown_it.token import Token
from markupsafe import Markup

from noema_node.api import Trace
from noema_node.api.vocabulary import link_key
from noema_node.frontends.web import syntax
from noema_node.frontends.web.attachments import media_type

# A longer note would take seconds to parse, and is shown as it is written.
_MOST_CHARS = 200_000
_OUTSIDE = re.compile(r"(?i)https?://|mailto:")
_TAG = re.compile(r"<([A-Za-z][\w-]*)")
# Before every id in a note, so that none can stand for a part of the page.
_ID = "note-"
_TAGS = (
    "a abbr audio b blockquote br caption cite code dd del details div dl dt em figcaption figure "
    "h1 h2 h3 h4 h5 h6 hr i img ins kbd li mark ol p pre q s section small span strong sub summary "
    "sup table tbody td tfoot th thead tr u ul video"
)
_ATTRIBUTES = {
    **{tag: {"id"} for tag in ("h1", "h2", "h3", "h4", "h5", "h6", "p", "li")},
    **{tag: {"src"} for tag in ("audio", "video")},
    **{tag: {"colspan", "rowspan", "align"} for tag in ("td", "th")},
    "a": {"href", "id", "title"},
    "img": {"src", "alt", "width"},
    "ol": {"start"},
    "details": {"open"},
    "span": {"role", "aria-label"},
}
_PLAYER = {"controls": "", "preload": "none"}
_SET = {
    "audio": _PLAYER,
    "video": _PLAYER,
    "img": {"loading": "lazy"},
    # These scroll sideways, which a keyboard can do only if they take the focus.
    "pre": {"tabindex": "0"},
    "table": {"tabindex": "0"},
}


def _with_stray_tags_as_text(html: str, known: set[str]) -> str:
    """Or `List<String>` would lose a word, and a mention of `<script>` the rest of the note."""
    return _TAG.sub(lambda tag: tag[0] if tag[1].lower() in known else f"&lt;{tag[1]}", html)


class Renderer:
    """For one note. `targets` says where its links lead."""

    def __init__(self, targets: Mapping[str, Trace], url: Callable[..., str]) -> None:
        self._targets, self._url, self._made = targets, url, set[str]()

    def body(self, text: str, title: str = "") -> Markup:
        """An opening heading that only repeats the `title` is left out."""
        if len(text) > _MOST_CHARS:
            return Markup('<pre class="plain">{}</pre>').format(text)
        tokens = _PARSER.parse(text, env := {"note": self})
        if tokens and tokens[0].tag == "h1" and tokens[1].content == title:
            del tokens[:3]
        known = {
            *_TAGS.split(),
            "col",
            "source",
            "wbr",
            *re.findall(r"</([a-z][\w-]*)", text.lower()),
        }
        for token in tokens:
            for part in token.children or [token]:
                if part.type in ("html_inline", "html_block"):
                    part.content = _with_stray_tags_as_text(part.content, known)
            if token.tag in ("td", "th") and (style := token.attrs.pop("style", "")):
                token.attrs["align"] = str(style).partition(":")[2]
        return self._clean(_PARSER.renderer.render(tokens, _PARSER.options, env))

    def value(self, text: str) -> Markup:
        """A property is plain text, unless it is one wikilink."""
        if re.fullmatch(r"\[\[[^\[\]]+\]\]", text):
            return self._clean(_PARSER.renderInline(text, {"note": self}))
        return Markup.escape(text)

    def _clean(self, html: str) -> Markup:
        return Markup(
            nh3.clean(
                html,
                tags={*_TAGS.split()},
                attributes=_ATTRIBUTES,
                attribute_filter=self._checked,
                allowed_classes=syntax.CLASSES,
                set_tag_attribute_values=_SET,
                url_schemes={"http", "https", "mailto"},
            )
        )

    def _checked(self, tag: str, name: str, value: str) -> str | None:
        if name == "id":
            return _ID + value
        if name == "role":
            return "img"
        if name not in ("href", "src") or value in self._made:
            return value
        if _OUTSIDE.match(value):
            return value if name == "href" else None
        target, address = self._find(unquote(value))
        return address if name == "href" or (target and target.type == "attachment") else None

    def _find(self, link: str) -> tuple[Trace | None, str | None]:
        name, _, heading = link.partition("#")
        place = f"#{_ID}{syntax.anchor(heading.rpartition('#')[2])}" * bool(heading)
        if not (target := self._targets.get(link_key(name))):
            address = "" if name else place
        elif target.type == "attachment":
            # The version makes an open page load an image again once it has changed.
            address = self._url("file", target.id, v=target.version)
        else:
            address = self._url("note", target.id) + place
        self._made.add(address)
        return target, address or None

    def link(self, target: str, label: str, embed: bool) -> str:
        found, address = self._find(target)
        label, _, width = label.rpartition("|") if embed else (label, "", "")
        if not (size := re.fullmatch(r"([0-9]{1,4})(x[0-9]+)?", width.strip())):
            label = "|".join(filter(None, (label, width)))
        label = label or target.strip("#").replace("#", " › ")
        if not address:
            return Markup('<span class="missing">{}</span>').format(label)
        kind = media_type(found.path).partition("/")[0] if found and embed else ""
        if kind == "image":
            wide = Markup(' width="{}"').format(size[1]) if size else ""
            return Markup('<img src="{}" alt="{}"{}>').format(address, label, wide)
        if kind in ("audio", "video"):
            return Markup('<{0} src="{1}"></{0}>').format(kind, address)
        return Markup('<a href="{}">{}</a>').format(address, label)


def _wikilink(_: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    return str(env["note"].link(**tokens[at].meta))


def _image(_: Any, tokens: Sequence[Token], at: int, options: Any, env: Any) -> str:
    source, label = str(tokens[at].attrs["src"]), tokens[at].content
    if _OUTSIDE.match(source):
        link = Markup('<a href="{}">{} (on another site, not loaded)</a>')
        return str(link.format(source, label or "Image"))
    return str(env["note"].link(unquote(source), label, True))


_PARSER = syntax.parser()
_PARSER.add_render_rule("wikilink", _wikilink)
_PARSER.add_render_rule("image", _image)
