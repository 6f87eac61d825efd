"""Follow the next steps that an agent named through later turns. The cues are English."""

import re

from noema_node.importers import prose

_ANY_STEP = """the and for with from into that this its all any also then still need needs add make
finish update fix run write implement check complete you your can should will now too new"""
_AGREEING = re.compile(
    r"(?:(?:yes|yeah|yep|sure|ok(?:ay)?|please|go (?:on|ahead)|continue|proceed|(?:and )?do "
    r"(?:it|that|them|those|both|all(?: of (?:it|them|that))?|the (?:rest|next steps)))\b\W*)+",
    re.I,
)
_OFFER = re.compile(
    r"(?:(?:would you like|do you want|want) me to|shall I|should I"
    r"|if you(?: want|'d like| like),? I can(?: also)?) ([^:]{8,}?)[?.]$",
    re.I,
)


def agrees(request: str) -> bool:
    return len(request) < 80 and bool(_AGREEING.fullmatch(request))


def offered(answer: str) -> str:
    """What the agent offered at its end to do."""
    ending = prose.sentences(answer.rstrip().rpartition("\n")[2])
    return next((found[1] for said in ending if (found := _OFFER.match(said))), "")


def _stems(text: str) -> set[str]:
    words = {*re.findall(r"[^\W_]{3,}", text.lower())} - {*_ANY_STEP.split()}
    return {re.sub(r"(?:ing|e[ds]?|s)$", "", word)[:6] for word in words}


def undone(steps: list[str], said: str) -> list[str]:
    """A step is taken for done if what was said of a turn has most of its telling words."""
    known = _stems(said) if steps else set()
    return [s for s in steps if 2 * len(_stems(s) & known) <= len(_stems(s))]
