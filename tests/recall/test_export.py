"""Exports into the instruction files of agents."""

import json

import pytest
from support import data, run

from noema_node.recall import export


@pytest.mark.parametrize("target", export.TARGETS)
def test_an_export_keeps_its_budget_and_the_ceiling(a, memory, target):
    text = run(a, "export", target).stdout
    assert "Postgres" in text and "Hush" not in text and ("@~" in text) != export.TARGETS[target]
    assert all(len(a.export(target, budget=budget)) <= 4 * budget for budget in range(1, 200, 7))
    assert target != "json" or json.loads(text)


def test_an_export_into_a_file_replaces_only_its_own_block(a, memory, home):
    (file := home / "AGENTS.md").write_bytes(b"\xef\xbb\xbf# Mine\r\n")
    run(a, "export", "agents-md", "--into", file)
    file.write_bytes(file.read_bytes() + b"After.")
    assert not data(a, "export", "agents-md", "--into", file)["changed"]
    a.add("Spaces", "Never.", type="preference")
    run(a, "export", "agents-md", "--into", file)
    text = file.read_bytes().decode()
    assert text.startswith("\ufeff# Mine\r\n\r\n<!--") and text.endswith("-->\r\nAfter.")
    assert text.count("Use tabs") == text.count("Never.") == 1
    file.write_text("<!-- noema:begin -->\nmine")
    assert "Nothing was written" in run(a, "export", "copilot", "--into", file, code=1).stderr
