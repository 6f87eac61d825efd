"""Many files that vanish at once are held until the user says what was meant."""

import shutil

import pytest
from support import actions, agree, files, is_caught_up, place, reasons, run, save, sync, until


def empty_traces(a):
    for folder in "01":
        shutil.rmtree(place(a, folder))


@pytest.mark.parametrize(
    "accident",
    [
        lambda a: shutil.rmtree(a.path / "traces"),
        empty_traces,
        lambda a: shutil.rmtree(place(a, "0")),
    ],
)
@pytest.mark.parametrize("way_out", ["--restore-deleted", "--confirm-deletes", "return"])
def test_a_mass_delete_is_held(a, b, many, accident, way_out):
    accident(a)
    gone = many.keys() - files(a).keys()
    sync(a, b)
    assert files(b) == many
    assert "--restore-deleted" in reasons(a, "held") and "--confirm-deletes" in reasons(a, "held")
    if way_out == "return":
        for path in gone:
            save(a, path, many[path])
    else:
        run(a, "sync", way_out)
    trashed = gone if way_out == "--confirm-deletes" else ()
    assert agree(a, b) == {"trash/" * (path in trashed) + path: many[path] for path in many}
    assert reasons(a, "held") == ""


def test_the_watcher_holds_a_mass_delete_too(a, many, serve):
    serve(a)
    until(lambda: is_caught_up(a))
    shutil.rmtree(place(a, "0"))
    until(lambda: len(a.status(scan=False)["held"]) == 30)
    assert set(actions(a)) == {"create"}
