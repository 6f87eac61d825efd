"""Installed `noema` scripts import this name, so it stays where it is."""

from noema_node.frontends.cli.main import main, noema

__all__ = ["main", "noema"]
