"""Creating a cortex, and opening one whose key or database is not as expected."""

import base64
import sqlite3
from contextlib import closing

import pytest
from support import run

from noema_node import Cortex, NoemaError


def test_init_lays_out_the_folder_and_keeps_what_is_there(tmp_path):
    root = tmp_path / "notes"
    (root / "traces").mkdir(parents=True)
    (root / "traces/old.md").write_text("# Old")
    (root / ".gitignore").write_text("mine")
    with Cortex.init(root, "notes") as cortex:
        assert [trace.title for trace in cortex.list()] == ["Old"]
    assert {"mine", "db/", "*.key"} <= set((root / ".gitignore").read_text().split())
    assert (root / "noema-signing.key").stat().st_mode & 0o777 == 0o600
    assert (root / "AGENTS.md").exists() and (root / "trash/traces").is_dir()
    with pytest.raises(NoemaError, match="already"):
        Cortex.init(root, "again")


def test_a_cortex_from_the_rust_noema_opens(tmp_path):
    root = tmp_path / "rust"
    (root / "traces").mkdir(parents=True)
    (root / "db").mkdir()
    settings = "id: 01JQ0000000000000000000000\nname: old\npurpose: ''\nversion: 2\n"
    (root / "cortex.md").write_text(settings + "federation:\n  mode: ''\n  interval: ''\n")
    (root / "noema-signing.key").write_bytes(base64.b64encode(bytes(32)))
    texts = {
        "20260101-kiln": "type: fact\ncontent_hash: sha256:stale\n",
        "20260102-divergence-kiln": "type: divergence\n",
    }
    for name, lines in texts.items():
        (root / f"traces/{name}.md").write_text(f"---\nid: {name}\ntitle: T\n{lines}---\n\nBody\n")
    with closing(sqlite3.connect(root / "db/noema.db")) as db:
        db.executescript("CREATE TABLE schema_migrations (v); CREATE TABLE events (id)")
    theirs = (root / "db/noema.db").read_bytes()

    with Cortex(root) as cortex:
        assert cortex.id == "01JQ0000000000000000000000"
        assert {trace.id for trace in cortex.list()} == texts.keys()
        assert cortex.status()["divergences"] == 0
        assert "sha256:stale" in cortex.append("20260101-kiln", "More").text
        cortex.remove("20260102-divergence-kiln")
    assert [path.read_bytes() for path in root.glob("db/noema.other-*.db")] == [theirs]


def test_a_database_from_a_newer_release_is_left_alone(a):
    a._engine.db.execute("PRAGMA user_version = 999")
    with pytest.raises(NoemaError, match="Upgrade"):
        Cortex(a.path)


def test_a_broken_key_file_is_named(a):
    (a.path / "noema-signing.key").write_text("not a key")
    assert "noema-signing.key" in run(a, "add", "--title", "x", code=1).stderr
