"""Find credentials in text. It knows common shapes, and is no proof that a text holds none."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

_START = r"(?<![A-Za-z0-9_-])"
_NAMES = "SECRET|TOKEN|PASSWORD|PASSWD|_PASS|_PWD|API_?KEY|(?:ACCESS|PRIVATE|SIGNING|MCP)_KEY"

# A kind, strings of which one must be present, and a pattern whose group is the secret. Looking
# for the strings first keeps ordinary notes from paying for the patterns.
_SHAPES = (
    (
        "a private key",
        ["PRIVATE KEY"],
        r"(-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:\s|>|\\n){0,20}+"
        r"(?=[\w+/]{8}|[A-Z][\w-]+:|[\w+/=]+\s+-----END)(?:[^-]|-(?!----)){0,20000}+(?:-----END [A-Z0-9 ]+-----)?)",
    ),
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
    ("a signed web token", ["eyJ"], _START + r"(eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{20,})"),
    ("a Noema invitation", ["noema1-"], _START + r"(noema1-[\w-]{60,})"),
    ("a password in a URL", ["://"], r"://[^\s/:@]{0,100}:([^\s/@]{3,200})@[\w\[]"),
    (
        "a secret from a .env file",
        ["="],
        rf"(?<![\w$])(?=[A-Z0-9_]{{0,60}}(?:{_NAMES}))[A-Z0-9_]{{1,80}}+(?<!_FILE|_PATH|_NAME)(?<!_URL|_ENV)"
        r"""=["']?([^\s"'`]{6,})""",
    ),
)  # fmt: skip
# What documentation puts where a secret would go.
_STAND_IN = (
    r"(?i)[$<{%*.…\[(~/].*|.*(?:xxxxxx|\.\.\.|…).*|(?:your|my|example|sample|dummy|insert|some)[_-].*"
    r"|(?:my|your)?_?(?:pass(?:word|wd)?|pwd|secret|token|changeme|redacted|example|true|false)|\d{1,7}"
)
_pattern = cache(re.compile)


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


def find(text: str) -> Iterator[Secret]:
    for kind, signs, pattern in _SHAPES:
        for sign in signs:
            if sign in text:
                for found in _pattern(pattern).finditer(text):
                    named_by_place = kind.endswith(("URL", "file"))
                    if not (named_by_place and _pattern(_STAND_IN).fullmatch(found[1])):
                        yield Secret(kind, *found.span(1))
                break


def redact(text: str) -> str:
    pieces, done = [], 0
    for secret in sorted(find(text), key=lambda secret: secret.start):
        if secret.start >= done:
            pieces += [text[done : secret.start], "[redacted]"]
        done = max(done, secret.end)
    return "".join(pieces) + text[done:]
