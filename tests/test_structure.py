"""Boundaries that import-linter cannot see."""

import ast
import re
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "noema_node"
SQL = re.compile(r"\b(SELECT .* FROM|INSERT INTO|REPLACE INTO|DELETE FROM|UPDATE \w+ SET|PRAGMA) ")


def uses_sql(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute) and node.attr.startswith("execute"):
            return True
        if isinstance(node, ast.Constant) and SQL.search(str(node.value)):
            return True
    return False


def test_only_the_store_has_sql():
    packages = {
        file.relative_to(SOURCE).parts[0] for file in SOURCE.rglob("*.py") if uses_sql(file)
    }
    assert packages == {"store"}


def test_one_module_reads_the_settings_that_limit_agents():
    reads = re.compile(r"settings\.(access\.max_sensitivity|review_agents)|\.ceiling\b")
    found = [f.name for f in SOURCE.rglob("*.py") if reads.search(f.read_text(encoding="utf-8"))]
    assert found == ["access.py"]
