"""Secrets, the review queue and near-duplicates."""

import pytest
from support import agree, data, files, read, reasons, run, save, traces_of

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


@pytest.mark.parametrize(
    "text",
    [
        "postgres://user:password@localhost/db and redis://:${REDIS_PASSWORD}@host",
        "API_KEY=your-key-here\nTOKEN=$GITHUB_TOKEN\nSECRET_FILE=secrets.txt\nMAX_TOKENS=100000",
        "Set TOKENIZERS_PARALLELISM=false, MAX_TOKENS=128000, or PASSWORD_HASHER=argon2.",
        "SECRET_KEY=os.environ['KEY'] at postgres://postgres:postgres@localhost",
        "token = client.get_token_v2() or http://localhost:3000?email=bob@example.com",
        "A key file starts with -----BEGIN RSA PRIVATE KEY-----, as you know.",
        "risk-assessment-of-the-quarterly-planning-process-document, ssh://git@host:22/x",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b and ghp_ tokens",
    ],
)
def test_talk_of_secrets_is_no_secret(text):
    assert [*secrets.find(text)] == []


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


def test_the_review_queue(a, b):
    target = a.add("Kiln", "Fires at dawn.\n", tags=["clay"])
    one, two, three = (
        data(a, "add", "--title", f"Kiln {n}", "--tag", "new", "--body", f"fact {n}", "--pending")[
            "id"
        ]
        for n in range(3)
    )
    agree(a, b)
    assert len(data(b, "review", "list")) == b.status()["pending"] == 3
    run(b, "review", "edit", one, "--body", "edited")
    for node in (a, b):
        run(node, "review", "accept", one)
    run(b, "review", "reject", two)
    run(b, "review", "merge", three, "--into", target.id)
    agree(a, b)
    assert data(a, "review", "list") == [] and len(files(a)) == 4
    assert {item["id"] for item in a.recall("kiln").items} == {target.id, one}
    assert read(a, target.path).endswith("Fires at dawn.\n\nfact 2\n")
    assert a.get(target.id).tags == ["clay", "new"]
    assert "not waiting" in run(a, "review", "reject", target.id, code=1).stderr


def test_a_near_duplicate_is_created_with_a_hint(a):
    body = "Deploys happen on Tuesday, after the integration suite passes on the staging cluster."
    first = a.add("Deploy day", body)
    assert first.id in run(a, "add", "--title", "Deploy weekday", "--body", body).stdout
    assert a.add("Deploy day", "Never deploy during the holidays.").duplicate_of is None
