"""The content of attachments: finding blocks, downloads, old versions and the text of PDFs."""

from noema_node.lazy import defer_submodules

defer_submodules(__name__)
