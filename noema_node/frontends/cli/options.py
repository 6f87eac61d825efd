"""Options that commands of several modules have."""

import click

from noema_node.api.vocabulary import SENSITIVITIES, TYPES

also_option = click.option(
    "--also", multiple=True, metavar="CORTEX", help="Recall from this cortex too."
)
ceiling_option = click.option(
    "--max-sensitivity", type=click.Choice(SENSITIVITIES), help="The default is internal."
)
folder_option = click.option(
    "--folder", "folders", multiple=True, help="Limit the agent to this folder. Repeat for more."
)
agent_option = click.option(
    "--agent",
    default="agent",
    metavar="NAME",
    help="The agent's name, for traces that name theirs.",
)
share_option = click.option(
    "--share-capture", is_flag=True, help="In a team, let every member get what the hooks save."
)
TYPE = click.Choice(TYPES, case_sensitive=False)
