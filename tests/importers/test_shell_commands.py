"""What a shell command in a transcript was for, and whether it passed."""

import pytest

from noema_node.importers import commands


@pytest.mark.parametrize(
    ("command", "runner"),
    [
        ("cd x && uv run pytest", "pytest"),
        ("CI=1 timeout 60 .venv/bin/python -m pytest -x", "pytest"),
        ("(cd web; npm run test:unit)", "npm run test:unit"),
        ("./gradlew test", "gradlew test"),
        ("pip install pytest", ""),
        ("git commit -m 'fix; pytest passes'", ""),
        ("cat > x <<EOF\npytest\nEOF", ""),
    ],
)
def test_a_test_run_is_known_in_a_longer_command(command, runner):
    assert commands.purpose(command).runner == runner


@pytest.mark.parametrize(
    ("command", "output", "outcome"),
    [
        ("npm run build 2>&1 | tail -5", "a.ts(1,1): error TS2304: no name", "failed"),
        ("pytest | tail -3", "bash: pytest: command not found", "failed"),
        ("pytest | head -5", "FFF", ""),
        ("pytest || true", "2 passed", "passed"),
        ("cd x && make", "error: is a word in a log", "passed"),
    ],
)
def test_an_exit_code_of_zero_from_a_pipe_is_not_taken_as_a_pass(command, output, outcome):
    assert commands.verdict(commands.purpose(command), output, 0) == outcome


@pytest.mark.parametrize("failed", ["cd api && pytest", "ruff check . && pytest"])
def test_a_pass_of_another_command_does_not_cover_a_failure(failed):
    assert not commands.purpose("cd web && pytest").covers(commands.purpose(failed))
