"""Ids that are made from titles."""

from support import files

from noema_node.model import names


def test_any_title_gets_its_own_safe_id(a):
    titles = ["Read/write split", "温室", "???", "x" * 500, "one\n---\ntwo", "Kiln", "Kiln", "no"]
    made = [a.add(title, str(number)) for number, title in enumerate(titles)]
    assert len(files(a)) == len(titles)
    for number, trace in enumerate(made):
        assert names.is_dated_id(trace.id) and trace.path == f"traces/{trace.id}.md"
        assert (a.get(trace.id).title, a.get(trace.id).body) == (titles[number], str(number))
