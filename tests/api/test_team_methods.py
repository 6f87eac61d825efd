"""Teams, peers and paging from Python, with no command line."""

import pytest
from support import NO_BYTES, files, free_port

from noema_node import Cortex, NoemaError


def test_invite_join_sync_and_revoke(a, serve, tmp_path):
    a.add("Kiln")
    token = a.invite(host="127.0.0.1", port=free_port(), expires="5m")["token"]
    assert serve(a, command=["up"]).url
    with Cortex.join(token, tmp_path / "laptop", "laptop") as laptop:
        assert files(laptop) == files(a) and laptop.role == "writer"
        laptop.add("Glaze")
        assert laptop.sync_peers() == [
            {"name": "a", "pulled": 0, "offered": 1, "error": None, **NO_BYTES}
        ]
        assert [(peer["name"], peer["behind"]) for peer in laptop.peers()] == [("a", 0)]
        assert [member["name"] for member in a.members()] == ["a", "laptop"]
        assert a.revoke("laptop")["revoked"]
        assert "revoked" in laptop.sync_peers("a")[0]["error"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"role": "king"}, "not a role"),
        ({"expires": "soon"}, "length of time"),
        ({"bucket": "b"}, "not both"),
    ],
)
def test_a_bad_invitation_founds_no_team(a, given, cause):
    with pytest.raises(NoemaError, match=cause):
        a.invite(host="127.0.0.1", **given)
    assert a.members() == []


def test_pages_join_up_to_the_whole_result(a):
    for number in range(7):
        a.add(f"Kiln {number}", "fire " * number)
    for read in (a.list, lambda **page: a.search("kiln", **page)):
        pages = [found for offset in (0, 3, 6) for found in read(limit=3, offset=offset)]
        assert pages == read(limit=20) and len(pages) == 7
        with pytest.raises(NoemaError, match="offset"):
            read(offset=-1)
