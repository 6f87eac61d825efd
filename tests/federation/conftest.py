import pytest
from folder_bucket import Bucket, exchange


@pytest.fixture
def bucket(a, tmp_path):
    return Bucket(tmp_path / "bucket", a)


@pytest.fixture
def member(a, bucket, join):
    """Have a new member join through the bucket."""

    def member(name, role="writer"):
        cortex = join(a.invite(role=role, bucket="store")["token"], name)
        exchange(a)
        return cortex

    return member
