"""The bytes of attachments: hashing them, receiving them, and keeping replaced versions."""
