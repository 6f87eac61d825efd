import pytest


@pytest.fixture(autouse=True)
def no_real_host_folders(monkeypatch):
    """These lead `connect` to settings outside the test's home."""
    for name in ("GEMINI_CLI_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
