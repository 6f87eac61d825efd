"""The queue of traces that wait for review."""

from support import agree, data, files, read, run


def test_pending_traces_are_edited_accepted_rejected_and_merged_across_nodes(a, b):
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
