"""Text that only resembles a secret."""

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
