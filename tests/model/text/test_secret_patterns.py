"""Text that only resembles a secret."""

import random

import pytest

from noema_node.model.text import secrets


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
def test_placeholders_and_mentions_are_not_secrets(text):
    assert [*secrets.find(text)] == []


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("the password is {} and run it", "Tr0ub4dor&3"),
        ("the **Password:** {} works", "Zx81kkpq77"),
        ("**API key**: {}", "9f8e7d6c5b4a3921"),
        ("my token is {}.", "9f8e7d6c5b4a3921"),
        ("wifi password: {}", "swordfish"),
        ("password: {}", "hunter2"),
        ("wifi password: {}; then go", "correct horse battery"),
        ("I logged in with password `{}` today", "Tr0ub4dor&3"),
        ("The password for the staging db is {}.", "swordfish"),
        ("I set the password to '{}'", "open sesame"),
        ('{{"password": "{}"}}', "swordfish"),
        ("| Password | {} |", "hunter2"),
        ("Password:\n{}", "hunter2"),
        ("the password is {} and then log in", "swordfish"),
        ("my PIN is {}", "4821"),
    ],
)
def test_a_labelled_value_is_redacted_though_a_note_with_it_is_not_refused(text, secret):
    assert secrets.redact(text.format(secret)) == text.format("[redacted]")
    assert [*secrets.find(text.format(secret))] == []


@pytest.mark.parametrize(
    "text",
    [
        "the password is hashed",
        "The password is hashed with argon2, and the token is expired.",
        "The password is wrong. The password is too short.",
        "def login(password: str, token: Token) in the password reset form",
        "password: ${DB_PASSWORD} and max_tokens: 4096",
        "I moved the password check to auth.py, and pin numpy to 1.26.",
    ],
)
def test_talk_about_passwords_stays_readable(text):
    assert secrets.redact(text) == text


def test_no_pattern_reads_to_the_end_of_a_word_that_repeats_its_start():
    """To read that far from each start takes quadratic time. Only the end makes this one code."""
    assert not [*secrets.find("token=1" * 10 + "a.b")]
    assert [*secrets.find("token=1" * 100 + "a.b")]
    rest = ".eyJ" + "a" * 10 + "." + "b" * 20
    assert [secret.start for secret in secrets.find("éeyJ" * 9 + "a" * 10 + rest)] == [33]


def prose(seed):
    rng = random.Random(seed)
    return "".join(f"Line {rng.random()} of the log.\n" for _ in range(200))


KEY = "-----BEGIN PRIVATE KEY-----\n"
LONG = "q7Zx" * 600


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("AKIAQ7ZXQ7ZX\nQ7ZXQ7ZX\n", "AKIAQ7ZXQ7ZXQ7ZXQ7ZX\n"),
        ("xAKIA" + "Q7ZX" * 4 + "\n", "AKIA" + "Q7ZX" * 3 + "Q7ZY\n"),
        (f"ghp {LONG}\n", f"ghp_{LONG}\n"),
        (f"eyJ{LONG}.eyJ{LONG}\n", f"eyJ{LONG}.eyJ{LONG}.{'b' * 20}\n"),
        (f"eyJ{LONG} .eyJ{LONG}.{LONG}\n", f"eyJ{LONG}.eyJ{LONG}.{LONG}\n"),
        (f"{KEY}-\n{LONG}\n", f"{KEY}{LONG}\n"),
        (f"{LONG}\n", f"{KEY}{LONG}\n"),
        (f"{KEY}{LONG}\n{LONG}\n", f"{KEY}{LONG}\nmore\n{LONG}\n"),
    ],
    ids=lambda text: text[:12],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_edit_that_completes_a_secret_with_unchanged_text_is_caught(place, before, after):
    above, below = prose(1) * (place > 0), prose(2) * (place < 2)
    old, new = above + before + below, above + after + below
    assert [*secrets.find_new(new, [old])] == [*secrets.find(new)] != []
    assert not [*secrets.find_new("More.\n" + new, [old, new])]
