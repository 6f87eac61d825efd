"""The content of attachments: finding blocks, downloads, old versions and the text of PDFs."""
