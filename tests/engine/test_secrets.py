"""A secret is kept out of the log, unless the user says that it is a false alarm."""

import pytest
from support import agree, data, reasons, run, save, traces_of

from noema_node.model.text import secrets

# Put together here, so that this file holds nothing that a scanner would take for real.
TAIL = "q7Zx" * 9
SECRETS = {
    "private key": f"-----BEGIN RSA PRIVATE KEY-----\n{TAIL}\n-----END RSA PRIVATE KEY-----",
    "AWS": "AKIA" + "Q7ZX" * 4,
    "GitHub": f"token ghp_{TAIL}",
    "Anthropic": f"sk-ant-api03-{TAIL}",
    "Slack": f"xoxb-1234-{TAIL}",
    "URL": f"postgres://app:{TAIL}@db.internal/app",
    "settings": f"aws_secret_access_key = /{TAIL}",
    ".env": f"export DB_PASSWORD='${TAIL}'",
}


@pytest.mark.parametrize("kind", SECRETS)
def test_a_secret_is_refused_or_held_and_never_echoed(a, kind):
    trace, text = a.add("Notes", "fine\n"), f"one\n{SECRETS[kind]}\n"
    for command in (
        ["add", "--title", "x", "--body", text],
        ["add", "--title", SECRETS[kind]],
        ["append", trace.id, "--content", text],
        ["update", trace.id, "--body", text],
    ):
        said = run(a, *command, code=1).stderr
        assert kind in said and "q7zx" not in said.lower()
    assert traces_of(a, "q7zx") == []
    save(a, "k.md", text)
    held = reasons(a, "held")
    assert "line 2" in held and kind in held and "q7zx" not in held.lower()
    assert traces_of(a, "q7zx") == ["k.md"] and len(a.events()) == 1
    assert "q7zx" not in secrets.redact(text).lower() and not [*secrets.find(secrets.redact(text))]


def test_a_false_alarm_can_be_let_through_once_and_for_all(a, b):
    trace = data(a, "add", "--title", "x", "--body", SECRETS["AWS"], "--allow-secret")
    for name in ("k.md", "other.md"):
        save(a, name, SECRETS["URL"])
    run(a, "sync", "--allow-secret", "k.md")
    assert [held["path"] for held in a.status()["held"]] == ["traces/other.md"]
    (a.path / "traces/other.md").unlink()
    agree(a, b)
    b.append(trace["id"], "A later edit passes.")
    b.remove("k.md")
    run(b, "append", trace["id"], "--content", SECRETS["GitHub"], code=1)
    assert len(agree(a, b)) == 2
