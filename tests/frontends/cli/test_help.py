"""`--help` is short, and `noema help` has the rest."""

import re

import click
from support import run

from noema_node.cli import noema


def listed(text):
    return re.findall(r"(?m)^  ([a-z][a-z -]*?)  +[A-Z]", text)


def test_the_first_help_has_few_commands_and_says_what_the_words_mean():
    text = run(None, "--help").stdout
    assert 10 <= len(listed(text)) <= 20 and "help" in listed(text)
    assert "A cortex is" in text and "a trace is" in text


def test_help_lists_every_command():
    every = []
    for name, command in noema.commands.items():
        below = command.commands if isinstance(command, click.Group) else [""]
        every += [f"{name} {one}".strip() for one in below]
    assert sorted(listed(run(None, "help").stdout)) == sorted(every)


def test_help_explains_one_command_or_says_that_there_is_none():
    assert "--pubkey" in run(None, "help", "federation", "add-peer").stdout
    assert "no command 'add more'" in run(None, "help", "add", "more", code=2).stderr
