"""What a hook does: it gives the agent context, or it saves what the session learned."""

from collections.abc import Sequence
from contextlib import ExitStack

from noema_node.api import Cortex, Principal
from noema_node.api.vocabulary import branch_of, project_of
from noema_node.frontends.hosts import vscode_turn
from noema_node.frontends.hosts.hook_messages import Message

_MAX_WAIT = 1


def context(
    own: str | None, also: Sequence[str], principal: Principal, event: str, message: Message
) -> str:
    """The text for the start of a session, or for a prompt."""
    with ExitStack() as stack:

        def opened(choice: str | None) -> Cortex:
            return stack.enter_context(Cortex(choice, principal=principal, max_wait=_MAX_WAIT))

        cortex = opened(own)
        others = [opened(choice) for choice in also if choice]
        project = project_of(message.folder, cortex.path, or_folder=True)
        session = message.session
        if event == "user-prompt-submit":
            return cortex.offer(message.prompt, project=project, also=others, session=session).text
        return cortex.briefing(
            project=project,
            branch=branch_of(message.folder),
            also=others,
            session=session,
            resumed=message.resumed,
        ).text


def save(own: str | None, principal: Principal, event: str, message: Message, share: bool) -> None:
    """A message that names no session saves nothing, which is how `connect --check` asks."""
    if principal.name == "vscode":
        prompt, answer = vscode_turn.last_turn(message.transcript)
        message = message._replace(prompt=prompt, answer=answer, transcript="")
    with Cortex(own, principal=principal, max_wait=_MAX_WAIT) as cortex:
        if message.session:
            cortex.capture(
                message.session,
                event=event,
                folder=message.folder,
                transcript=message.transcript or None,
                prompt=message.prompt,
                answer=message.answer,
                summary=message.summary,
                share=share,
            )
