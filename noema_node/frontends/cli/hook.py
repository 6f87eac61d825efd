"""The command that an agent's host runs. It imports little, since every prompt waits for it."""

import sys
from io import BufferedIOBase
from typing import cast

import click

from noema_node.api import Principal
from noema_node.frontends.cli.base import chosen, command
from noema_node.frontends.cli.options import (
    also_option,
    ceiling_option,
    folder_option,
    share_option,
)
from noema_node.frontends.hosts import hook as hooks
from noema_node.frontends.hosts import hook_messages
from noema_node.frontends.hosts.catalog import READING


@command(data=False)
@click.argument("event")
@click.option("--agent", metavar="HOST", help="The host, which decides the form of the answer.")
@folder_option
@also_option
@ceiling_option
@share_option
def hook(
    event: str,
    agent: str | None,
    folders: tuple[str, ...],
    also: tuple[str, ...],
    max_sensitivity: str | None,
    share_capture: bool,
) -> None:
    """Give an agent context, or save its session's handoff. Its host runs this.

    EVENT is session-start, user-prompt-submit, stop, pre-compact, post-compact or session-end.
    """
    sent = {} if sys.stdin.isatty() else hook_messages.read(cast(BufferedIOBase, sys.stdin.buffer))
    event, message = hook_messages.event_named(event), hook_messages.parse(sent)
    if message.is_from_editor and (agent or "claude-code") == "claude-code":
        # The editor is another agent, with hooks and a scope of its own if it is connected.
        sys.stdout.write("{}")
        return
    principal = Principal.agent(
        agent or "hook",
        folders=folders,
        max_sensitivity=max_sensitivity,
        read_only=event in READING,
    )
    context = ""
    if event in READING:
        context = hooks.context(chosen(), also, principal, event, message)
    else:
        hooks.save(chosen(), principal, event, message, share_capture)
    sys.stdout.write(hook_messages.answer(agent, event, context))
