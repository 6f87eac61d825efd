"""Which files under a cortex's trace folders are left alone."""

from noema_node.model import names


def is_hidden(path: str) -> bool:
    """Whether a path is, or lies under, a name that begins with a dot."""
    return path.startswith(".") or "/." in path


def is_ignored(path: str, *, is_folder: bool = False) -> bool:
    """Only markdown is synced. Symbolic links are not followed either, but `status` names those."""
    return is_hidden(path) or not (is_folder or names.is_markdown(path))
