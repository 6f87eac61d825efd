"""What a prompt, a search and an agent's first turn wait for imports nothing that is slow."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import NOEMA, Served, configure, is_caught_up, until

from noema_node import lazy
from noema_node.cli import noema
from noema_node.frontends.cli import base

SLOW = {
    *("asyncio", "aiohttp", "cryptography", "mcp", "mcp_types", "nacl", "numpy", "rich"),
    *("difflib", "watchdog", "yaml", "zstandard"),
    *("noema_node.engine.write_path", "noema_node.engine.transaction", "noema_node.node"),
    *("noema_node.model.merge.rule1.fold", "noema_node.frontends.cli.team"),
}
# A hook ends with `os._exit`, so each import is told as it begins.
TELLING = """
import sys
class Teller:
    def find_spec(name, *_): print(name, file=sys.stderr, flush=True)
sys.meta_path.insert(0, Teller)
from noema_node.cli import main
main()
"""


def test_a_search_and_the_prompt_hook_import_nothing_slow(a, tmp_path):
    a.add("Use postgres", "We want postgres for its row locks.", type="preference")
    configure(a, "federation", mode="sync")
    sent = json.dumps({"prompt": "Why postgres?", "cwd": str(tmp_path), "session_id": "1"})
    with Served(a):
        for words in ("search postgres", "hook user-prompt-submit --agent claude-code"):
            until(lambda: is_caught_up(a))
            command = [sys.executable, "-c", TELLING, "--cortex", a.path, *words.split()]
            ran = subprocess.run(command, input=sent, text=True, capture_output=True, check=True)
            assert "row locks" in ran.stdout
            imported = set(ran.stderr.split())
            assert "sqlite3" in imported and not imported & SLOW


def test_the_tools_are_listed_with_nothing_slow(a):
    """The node may start, but it never gets past its first import."""
    script = TELLING.replace("print(name, file=sys.stderr, flush=True)", "name in SLOW and wait()")
    script = f"import signal; SLOW, wait = {SLOW}, signal.pause{script}"
    greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t"}}
    asked = [{"method": "initialize", "params": greeting}, {"method": "tools/list"}]
    sent = "".join(json.dumps({"id": 1} | request) + "\n" for request in asked)
    command = [NOEMA[0], "-c", script, "serve", "--cortex", a.path]
    said = subprocess.check_output(command, input=sent, text=True, timeout=60)
    assert json.loads(said.splitlines()[1])["result"]["tools"][0]["name"] == "recall_context"


def test_each_command_is_found_without_loading_the_others():
    assert {*" ".join(base._MODULES.values()).split(), "help"} == noema.commands.keys()


def test_a_module_is_imported_at_its_first_use_and_then_shares_its_names(tmp_path, monkeypatch):
    Path(tmp_path, "shelf").mkdir()
    Path(tmp_path, "shelf/__init__.py").touch()
    Path(tmp_path, "shelf/jar.py").write_text("size = 1\ndef measure(): return size")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(lazy, "_put_off", [])
    shelf = __import__("shelf")
    lazy.defer_submodules("shelf")
    jar = shelf.jar
    assert "shelf.jar" not in sys.modules
    jar.size = 2
    assert jar.measure() == 2
    sys.modules["shelf.jar"].size = 3
    assert jar.size == 3
    with pytest.raises(AttributeError):
        _ = shelf.lid
