"""The entities that a text names."""

from noema_node.model.text import entities


def test_entities_are_names_paths_and_identifiers():
    text = "Then we asked Ada Lovelace about `getUserId`, in src/io.py. Set MAX_SIZE and/or stop."
    assert entities.named(text) == ["Ada Lovelace", "getUserId", "src/io.py", "MAX_SIZE"]
