"""What recall leaves out, and the reasons that it gives."""

import pytest
from support import clock_off, configure, ids, run, save

from noema_node.model import clock


def test_what_is_withheld_is_counted_by_reason(a):
    old = a.add("Kiln old")
    new = a.add("Kiln new", supersedes=[old.id])
    a.add("Kiln expired", valid_until="2020-01-01")
    a.add("Kiln later", valid_from="2999-01-01")
    a.add("Kiln pending", pending=True, supersedes=[new.id])
    a.reject(a.add("Kiln rejected", pending=True).id)
    save(a, "q.md", "---\nstatus: Quarantined\n---\nkiln")
    save(a, "typo.md", "---\nsensitivity: confidental\n---\nkiln")
    a.add("Kiln secret", sensitivity="confidential")
    a.add("Kiln elsewhere", project="other")
    a.archive(a.add("Kiln archived").id)
    pack = a.recall("kiln", project="mine")
    once = (
        "superseded",
        "expired",
        "not_yet_valid",
        "pending",
        "rejected",
        "quarantined",
        "other_project",
    )
    assert ids(pack) == [new.id] and pack.withheld == dict.fromkeys(once, 1) | {"sensitive": 2}
    history = a.recall("kiln", project="mine", history=True)
    assert sorted(mark for item in history.items for mark in item["marks"]) == [
        "expired",
        "superseded",
    ]
    assert len(a.recall("kiln", project="*", max_sensitivity="confidential").items) == 3
    a.remove(new.id)
    assert ids(a.recall("kiln", project="mine")) == [old.id]


def test_as_of_recalls_what_was_true_then(a):
    with clock_off(-400 * clock.DAY_MS):
        old = a.add("Office", "The office is in Leeds.")
    new = a.add("Office", "The office is in York.", supersedes=[old.id])
    then = clock.to_iso(clock.now_ms() - 10 * clock.DAY_MS)
    (item,) = a.recall("office", as_of=then).items
    assert (item["id"], item["marks"]) == (old.id, ["old"])
    assert ids(a.recall("office", as_of=new.created[:10])) == ids(a.recall("leeds")) == [new.id]
    assert "not a time" in run(a, "recall", "office", "--as-of", "last week", code=1).stderr


@pytest.mark.parametrize(
    "lines",
    [
        "sensitivity:restricted",
        "title: x\n sensitivity: restricted",
        "sensitivity: restricted\nsensitivity: internal",
    ],
)
def test_a_mistyped_sensitivity_withholds_the_trace(a, lines):
    save(a, "k.md", f"---\n{lines}\n---\nkiln")
    assert a.recall("kiln").withheld == {"sensitive": 1}


def test_another_cortex_keeps_its_own_ceiling(a, b):
    b.add("Kiln")
    configure(b, "access", max_sensitivity="public")
    assert a.recall("kiln", also=[b]).withheld == {"sensitive": 1}
