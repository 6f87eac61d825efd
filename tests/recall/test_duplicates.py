"""Traces that say nearly the same."""

from support import run


def test_a_near_duplicate_is_created_with_a_hint(a):
    body = "Deploys happen on Tuesday, after the integration suite passes on the staging cluster."
    first = a.add("Deploy day", body)
    assert first.id in run(a, "add", "--title", "Deploy weekday", "--body", body).stdout
    assert a.add("Deploy day", "Never deploy during the holidays.").duplicate_of is None
