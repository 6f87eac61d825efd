"""Make text safe to show: nothing in it reaches a terminal as a control code."""

import re

CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: str) -> str:
    return CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def line(value: object) -> str:
    return safe(re.sub(r"[\r\n\t]+", " ", "" if value is None else str(value)))
