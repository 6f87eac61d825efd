"""Installed `noema` scripts import this name, so it stays where it is."""

from typing import TYPE_CHECKING

from noema_node import lazy
from noema_node.frontends.cli.main import main

if TYPE_CHECKING:
    from noema_node.frontends.cli.base import noema

__all__ = ["main", "noema"]
lazy.defer_exports(__name__, "noema_node.frontends.cli.base")
