"""Merge rule 2, by history and by word. All of it is part of the format, and tests pin it.

Nothing here may depend on the clock, the locale, or the Unicode tables of one Python version.
"""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
