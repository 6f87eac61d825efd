"""Find credentials in text. It knows common shapes, and is no proof that a text holds none."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple

from noema_node.model.text import shared_runs

_START = r"(?<![A-Za-z0-9_-])"
_NAME = (
    "(?:SECRET|TOKEN|PASSWORD|PASSWD|(?:DB|SMTP|MAIL|USER|ADMIN)_PASS|APIKEY"
    "|(?:API|APP|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION|MASTER|MCP|MODEL|OPENAI|STRIPE)_KEY)"
)
_VALUE = r"""["']?([^\s"'`;&]{5,}[^\s"'`;&,.)])"""

# A kind, strings of which one must be present, and a pattern whose last group is the secret. Looking
# for the strings first keeps ordinary notes from paying for the patterns.
#
# A repeat that can run past the next place where its pattern may begin, and then fail, needs a
# bound. Otherwise a text that repeats that beginning takes quadratic time.
_OVER_LINES = (
    (
        "a private key",
        ["PRIVATE KEY"],
        r"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:\s|>|\\n){0,20}+"
        r"(?=[\w+/]{8}|[A-Z][\w-]+:|[\w+/=]+\s+-----END)(?:[^-]|-(?!----)){0,20000}+(?:-----END [A-Z0-9 ]+-----)?)",
    ),
)  # fmt: skip
# None of these may match or look across a line break, since `find_new` skips unchanged lines.
_WITHIN_A_LINE = (
    ("an AWS access key", ["AKIA", "ASIA"], _START + r"(A[KS]IA[0-9A-Z]{16})\b"),
    ("a GitHub token", ["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], _START + r"((?:gh[pousr]|github_pat)_\w{30,})"),
    ("a GitLab token", ["glpat-"], _START + r"(glpat-[\w-]{20,})"),
    ("an OpenAI or Anthropic key", ["sk-"], _START + r"(sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{24,}|[A-Za-z0-9]{32,}))"),
    ("a Slack token", ["xox", "xapp-"], _START + r"((?:xox[abeprs]|xapp)-\d[\w-]{10,})"),
    ("a Slack webhook", ["hooks.slack"], r"hooks\.slack\.com/services/(T\w+/B\w+/\w{20,})"),
    ("a Google API key", ["AIza"], _START + r"(AIza[\w-]{35})"),
    ("a Stripe key", ["k_live_"], _START + r"([sr]k_live_\w{16,})"),
    ("a package registry token", ["npm_", "pypi-"], _START + r"(npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{40,})"),
    ("a Hugging Face token", ["hf_"], _START + r"(hf_[A-Za-z0-9]{34,})"),
    ("a SendGrid key", ["SG."], _START + r"(SG\.[\w-]{22}\.[\w-]{43})"),
    ("a signed web token", ["eyJ"], _START + r"(eyJ[A-Za-z0-9_-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,})"),
    ("a Noema invitation", ["noema1-"], _START + r"(noema1-[\w-]{60,})"),
    ("a webhook secret", ["whsec_"], _START + r"(whsec_[\w+/]{24,})"),
    ("an age key", ["AGE-SECRET"], r"(AGE-SECRET-KEY-1[0-9A-Z]{50,})"),
    ("a bearer token", ["Bearer "], r"Authorization: Bearer ((?=\S{0,99}\d)[\w.+/~-]{24,})"),
    ("a password in a URL", ["://"], r"://(?!([^\s/:@?#]{1,100}):\1@)[^\s/:@?#]{0,100}:([^\s/@?#]{3,200})@[\w\[]"),
    ("a secret from a .env file", ["="], rf"{_NAME}={_VALUE}"),
    # In lower case or with spaces it may be code, so the value has to look like a credential.
    ("a secret from a settings file", ["="], rf"""(?i:{_NAME}) ?= ?(?=[^\s\d]{{0,99}}+\d)(?=["']?[\w/+!@#%^*=-]{{12,200}}+(?![.(\[]\w)){_VALUE}"""),
)  # fmt: skip
# Redaction can afford false alarms, so it also takes anything that is merely called a secret.
_CALLED_SECRET = (
    r"""(?i)(?:(?:password|passwd|secret|token|api[_-]?key)["']?\s?[:=]\s?|--(?:password|token|secret|api-key)[= ]"""
    r"""|mysql[^|;&\n]{0,80} -p|curl[^|;&\n]{0,200} (?:-u|--user) ["']?[\w.@-]{1,200}+:)["']?((?=[^\s"'\d]{0,99}+\d)[^\s"',;()\[\]]{8,})"""
)
# A label in prose or markdown, what joins it to its value, and the value.
_LABELLED = (
    r"(?i)(?:(?P<word>pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd?|pin)(?![a-z]))"
    r"|secret|token|credentials?|(?:api|access|secret|private|licen[sc]e)[ _-]?key)"
    r"""(?: (?:for|of|to|on)(?: [\w.@-]{1,40}){1,4}?(?= is | was |\**:))?[*_`"']{0,3}"""
    r"(?P<join> ?(?:[:=|]|=>|->|→)[*_]{0,3}\s{1,3}|[:=]|(?: (?:is|was|to|as|now)\b){1,2}:? | )"
    r"""[*_]{0,3}(?=(?P<quote>["'`“])(?P<quoted>[^"'`”\n]{3,200})["'`”]|["'`]?(?P<bare>\S{3,1000}))"""
)
# What follows "password:" in code, in a form or in a sentence about passwords.
_ABOUT_ONE = (
    r"(?i)(?:str(?:ing)?|bytes|int|bool|text|none|null|nil|true|false|optional|required|hashed|the"
    r"|not|see|ask|use|same|unchanged|empty|missing|stored|set|must|should|invalid|wrong|incorrect)"
    r"|\$?[{<\[].*|(?-i:\$[A-Z_]+)|[*.…]*|[a-z_.]+[(\[].*|(?:process|os)\.env.*"
)
# What follows "the password is" when it says how the password is kept, and not what it is.
_A_STATE = (
    r"(?i)\w+(?:ed|ing|ble|ive|ry|ly|ent|al|less|en)|weak|strong|long|short|correct|right|fine|blank"
    r"|valid|secure|safe|simple|plain\w*|private|public|known|unknown|gone|lost|reset|okay|good|bad"
    r"|kept|read|held|shown|here|there|below|above|old|new|case-\w+"
)
# A passphrase has several words.
_CLAUSE = r"[^\n,;]{0,80}?(?=[.!]? {0,80}+(?:[\n,;]|$)|[.!] | (?:and|but|so|then) )"
_CLOSING = ".,;:)]*_`\"'?"
# What documentation and code put where a secret would go.
_STAND_IN = (
    r"\$[A-Za-z_]+\d?|(?i:\$env:\w+|\$?[{(<\[].*|%\w+%|\*+|.*(?:xxxxxx|\.\.\.|…).*|\d{1,7}|[a-z_.]+[(\[].*|(?:process|os)\.env.*"
    r"|(?:your|my|example|sample|dummy|insert|some)[_-].*|(?:~|\.{1,2})/.*|/(?:run|etc|var|home)/.*"
    r"|(?:my|your)?_?(?:pass(?:word|wd)?|pwd|secret|token|changeme|redacted|example))"
)
# The keys that vendors print in their manuals. AWS ends its own in EXAMPLE. The others are known by
# their ends: GitHub's, Stripe's, Slack's, and that of the web token on jwt.io.
_DOCUMENTED = (
    r"EXAMPLE(?:KEY|TOKEN)?$|838347Ae178B4a$|sk_test_4eC39HqLyjWDarjtT1zdp7dc$|T0{8}/B0{8}/X+$"
    r"|(?:V_adQssw5c|g9QMJ-QV30)$"
)
_pattern = cache(re.compile)


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


def find(text: str) -> Iterator[Secret]:
    return _matching((*_OVER_LINES, *_WITHIN_A_LINE), text)


def find_new(text: str, earlier: Sequence[str]) -> Iterator[Secret]:
    """Those that no earlier version contains. Most lines of the first are not searched again."""
    within_lines = (
        Secret(kind, first + start, first + end)
        for first, last in shared_runs.changed_lines(earlier[0] if earlier else "", text)
        for kind, start, end in _matching(_WITHIN_A_LINE, text[first:last])
    )
    known, place = "\0".join(earlier), 0
    for secret in chain(_matching(_OVER_LINES, text), within_lines):
        value = text[secret.start : secret.end]
        # Going on from the last one reads a text with many allowed secrets only once.
        if (place := known.find(value, max(0, place))) < 0 and (place := known.find(value)) < 0:
            yield secret


def _matching(shapes: Iterable[tuple[str, list[str], str]], text: str) -> Iterator[Secret]:
    for kind, signs, pattern in shapes:
        for sign in signs:
            if sign in text:
                for found in _pattern(pattern).finditer(text):
                    value, named_by_place = found[found.re.groups], kind.endswith(("URL", "file"))
                    is_stand_in = named_by_place and _pattern(_STAND_IN).fullmatch(value)
                    if not is_stand_in and not _pattern(_DOCUMENTED).search(value):
                        yield Secret(kind, *found.span(found.re.groups))
                break


def _labelled(text: str) -> Iterator[Secret]:
    """A value of letters alone counts only as a password, since "the token is expired" is prose."""
    done = 0
    for found in _pattern(_LABELLED).finditer(text):
        if (start := found.start("quoted" if found["quoted"] else "bare")) < done:
            continue
        value = found["quoted"] or found["bare"].rstrip(_CLOSING)
        # Looking at each label inside one very long word would take seconds.
        done = start + len(value) * (len(value) > 500)
        join, end = found["join"].strip("*_ \t\n"), start + len(value)
        is_password = bool(found["word"] and join)
        if _pattern(_ABOUT_ONE).fullmatch(value):
            continue
        is_mixed = _pattern(r"\d|\w[!@#$%^&*+]").search(value) and " " not in value
        if (is_mixed and len(value) >= (4 if is_password else 6 if join else 8)) or (
            is_password and found["quoted"]
        ):
            yield Secret("", start, end)
        elif is_password and value and join not in ("to", "as", "|"):
            clause = _pattern(_CLAUSE).match(text, start)
            if join.endswith((":", "=")):
                yield Secret("", start, max(end, clause.end() if clause else 0))
            elif clause and " " not in clause[0] and not _pattern(_A_STATE).fullmatch(value):
                yield Secret("", start, end)


def redact(text: str) -> str:
    pieces, done = [], 0
    called = [Secret("", *found.span(1)) for found in _pattern(_CALLED_SECRET).finditer(text)]
    for secret in sorted([*find(text), *called, *_labelled(text)], key=lambda secret: secret.start):
        if secret.start >= done:
            pieces += [text[done : secret.start], "[redacted]"]
        done = max(done, secret.end)
    return "".join(pieces) + text[done:]
