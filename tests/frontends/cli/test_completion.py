"""Completion in the shell."""

import os
import subprocess

from support import NOEMA, data, run

from noema_node.store.config import registry


def test_the_shell_completes_commands_choices_ids_and_cortexes():
    def complete(line):
        asking = {
            "_NOEMA_COMPLETE": "bash_complete",
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
        }
        return subprocess.check_output(NOEMA, env=os.environ | asking, text=True).split()

    assert complete("noema fed") == ["plain,federation"]
    assert complete("noema add --type de") == ["plain,decision"]
    assert complete("noema get 2") == []
    for name in ("work", "other"):
        run(None, "init", "--name", name)
    made = data(None, "add", "--title", "Kiln", "--cortex", "other")
    assert complete("noema list --cortex ot") == ["plain,other"]
    assert complete("noema use ot") == ["plain,other"]
    (key := registry.find("other") / "noema-signing.key").unlink()
    assert complete("noema --cortex other events 2") and not key.exists()
    assert complete("noema --cortex other get 2") == [f"plain,{made['id']}"]
    assert complete("noema get 2") == []
