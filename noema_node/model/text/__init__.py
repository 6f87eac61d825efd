"""What the text of a trace means: its frontmatter, links, search terms and secrets."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
