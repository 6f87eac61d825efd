import pytest
from support import certificate


@pytest.fixture
def tls(tmp_path):
    cert, key = certificate(tmp_path)
    return "--tls-cert", cert, "--tls-key", key
