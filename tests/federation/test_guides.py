"""The commands in the guides to sync, run as they are written."""

import re
import shlex
from pathlib import Path

import pytest
from support import HOMES, Served, data, free_port, run

from noema_node import Cortex


@pytest.mark.parametrize("guide", ["two-machines.md", "team.md"])
def test_the_guides_work_as_written(guide, tmp_path, stack, monkeypatch):
    """Each machine has a home of its own, and a host's name stands for loopback."""
    text = (Path(__file__).parents[2] / "docs" / guide).read_text(encoding="utf-8")
    known = {"NAME": "workshop"}
    for number, block in enumerate(re.findall(r"```sh\n(.*?)```", text, re.S)):
        (home := tmp_path / f"machine{int(number == 1)}").mkdir(exist_ok=True)
        for name in HOMES:
            monkeypatch.setenv(name, str(home))
        monkeypatch.chdir(home / "team" if (home / "team").exists() else home)
        if number < 2:
            run(None, "init", "--name", f"own{number}")
            run(None, "add", "--title", f"Private {number}")
        for line in block.replace("service install", "service print").splitlines():
            line = re.sub(r"\w+\.local", f"127.0.0.1 --port {free_port()}", line)
            words = [known.get(word, word) for word in shlex.split(line, comments=True)[1:]]
            if line.startswith("cd "):
                monkeypatch.chdir(Path(words[0]).expanduser())
            elif words[0] == "up":
                words += ["--port", "0"] * (number == 1)
                assert stack.enter_context(Served(stack.enter_context(Cortex()), command=words)).url
            else:
                result = data(None, *words)
                known |= {key.upper(): result[key] for key in ("token", "id") if key in result}
        if number == 1:
            titles = [trace["title"] for trace in data(None, "list")]
            assert titles == ([] if guide == "team.md" else ["Private 0"])
    assert len(data(None, "members")) == 2
