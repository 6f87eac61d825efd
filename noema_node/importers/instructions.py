"""Find the standing instructions and corrections among a user's words. The cues are English."""

import re
from collections.abc import Iterator, Mapping

from noema_node.importers import prose
from noema_node.importers.drafts import Draft
from noema_node.model.text.frontmatter import Value

# A longer message is as a rule a specification or a paste, whose rules are for that task alone.
_TYPED_CHARS = 1200
_LEAD = re.compile(
    r"^(?:[-*] +|(?:also|and|but|ok(?:ay)?|btw|oh|please|just|by the way|note)\b[,:]? +)+", re.I
)
_OBJECTION = re.compile(
    r"^(?:no+|nope|wrong|stop|that's (?:wrong|not right))(?:[,.!:]+ *| [-—] |$)", re.I
)
_LASTING = re.compile(
    r"\b(?:from now on|going forward|from here on|as a rule|for future reference)\b"
    r"|^(?:in (?:the )?future|next time),? (?:please |you should )?"
    r"(?:always|never|do|don't|use|ask|run|make)\b"
    r"|^remember(?: that|:|,)? (?=.*\b(?:always|never|must|prefers?|uses?|don't|do not)\b)"
    r"|\bI (?:already )?told you (?:not )?to\b",
    re.I,
)
_RULE = re.compile(
    r"^(?:in this \w+,? )?(?:(?:you|we) (?:should |must )?|make sure (?:to|you) )?(?:always|never) "
    r"(?!mind\b|seen?\b|got\b|gets?\b|had\b|was\b|the\b|\w+[^e]ed\b|\w+[^su]s\b)"
    r"|^I (?:always |usually |generally |strongly )?prefer\b|^(?:don't|do not) ever\b"
    r"|^stop (?:using|adding|putting|writing|asking|making|creating)\b"
    r"|^(?:don't|do not) .*\b(?:any ?more|ever again|without asking|unless I)\b"
    r"|^(?:in this (?:repo\w*|project|codebase),? )(?:we|use|don't|do not)\b"
    r"|^(?:we |don't |do not )?use .*\bin this (?:repo\w*|project|codebase)\b"
    r"|^(?:don't|do not) use \S+(?: \S+){0,3}(?:[,;] *| [-—] )(?:please )?use \S+"
    r"|^(?:we )?use \S+(?: \S+){0,3},? (?:not|never) \S+|^we (?:don't|do not) use\b"
    r"|^(?:when(?:ever)?|before|after|every time) [^,]{3,80}, (?:please )?(?:always|never)\b",
    re.I,
)
_CORRECTION = re.compile(
    r"^(?:(?:don't|do not) (?:use|add|commit|push|mock|edit|touch)|(?:we )?use)\b", re.I
)
_PASSING = re.compile(
    r"\b(?:for now|this time|right now|today|yet|for this (?:task|one|PR))\b", re.I
)
# Out of its conversation, "never do that" says nothing.
_POINTING = re.compile(
    r"^(?:\S+ ){1,3}(?:it|that|this|these|those|them"
    r"|the (?:first|second|other|latter|former)|option)\b(?! (?:repo|project|codebase))",
    re.I,
)
# "Use the blue icon" picks one thing for the task in hand. A rule names a tool or a kind of thing.
_CHOOSING = re.compile(r"^(?:don't |do not )?use (?:the|an?|my|another)\b", re.I)
_GENERAL = re.compile(
    r"\b(?:always|n?ever|any ?more|every\w*|all|in this (?:repo\w*|project|codebase))\b", re.I
)
_EVERYWHERE = re.compile(r"\b(?:all|any|every) (?:of )?(?:my )?(?:projects?|repo\w*)\b", re.I)


def find(text: str) -> Iterator[str]:
    text = prose.without_code(text)
    for line in text.splitlines():
        objects = False
        for said in prose.sentences(line) if not line.startswith((">", "  ", "\t")) else ():
            objects = objects or bool(_OBJECTION.match(said))
            said = _LEAD.sub("", _OBJECTION.sub("", said))
            is_rule = _RULE.search(said) or (objects and _CORRECTION.match(said))
            if _CHOOSING.match(said) and not _GENERAL.search(said):
                is_rule = None
            if (
                (
                    _LASTING.search(said)
                    or (is_rule and len(text) <= _TYPED_CHARS and not _POINTING.match(said))
                )
                and len(said.split()) >= 3
                and len(said) <= 300
                and not said.endswith(("?", ":"))
                and not _PASSING.search(said)
            ):
                yield said[0].upper() + said[1:]


def proposal(said: str, project: Mapping[str, Value]) -> Draft:
    """It holds for its project alone, unless the user said otherwise."""
    project = {} if _EVERYWHERE.search(said) else project
    key = [str(project.get("project", "")), *re.findall(r"\w+", said.casefold())]
    return Draft(key, "preference", said, "preference", said, fields={**project}, once=True)
