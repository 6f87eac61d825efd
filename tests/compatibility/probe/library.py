"""Call every method of `Cortex`."""

from pathlib import Path

import noema_node

from .commands import damage, with_models
from .rig import transcript


class _Watched:
    """A cortex whose results are recorded."""

    def __init__(self, rig, cortex):
        self._rig, self._cortex = rig, cortex

    def __getattr__(self, name):
        def call(*arguments, variant="", **options):
            result = getattr(self._cortex, name)(*arguments, **options)
            if isinstance(result, noema_node.Cortex):
                self._rig.stack.enter_context(result)
            return self._rig.saw(f"result Cortex.{name}{variant}", result)

        return call


def _refusals(rig, cortex, trace):
    stale = cortex.get(trace).version
    cortex.update(trace, body="One way.")
    for name, call in {
        "a missing trace": lambda: cortex.get("missing"),
        "a missing cortex": lambda: noema_node.Cortex("missing"),
        "a stale base": lambda: cortex.update(trace, body="Another way.", base=stale),
        "an unknown type": lambda: cortex.add("Kiln", type="no such type"),
    }.items():
        try:
            call()
        except noema_node.NoemaError as error:
            kinds = [kind.__name__ for kind in type(error).__mro__]
            rig.note(f"error for {name}", bases=sorted({*kinds} & {*noema_node.__all__}))


def methods(rig):
    run, (first, middle, last), (cup, _) = rig.furnished("main")
    kind = _Watched(rig, noema_node.Cortex)
    cortex = _Watched(rig, kind.open("main"))
    cortex.sync()
    cortex.status()
    cortex.list()
    cortex.search("kiln")
    cortex.browse(cortex.browse()[0]["entity"], variant=" with an entity")
    cortex.neighbors(middle)
    cortex.lineage(middle)
    cortex.recall("kiln")
    cortex.recall("kiln", history=True, explain=True, variant=" with explain")
    cortex.recall("kiln", budget=1)
    cortex.card("workspace")
    cortex.export("markdown")
    cortex.resolve(cup, keep_both=True)
    cortex.events()

    before = cortex.get(middle)
    cortex.write(middle, before.text + "More.\n", base=before.version)
    cortex.append(middle, "And more.")
    cortex.diff(middle)
    cortex.restore(middle, before.version)
    for name in ("lock", "unlock", "archive", "unarchive", "remove", "recover"):
        getattr(cortex, name)(middle)
    cortex.promote(middle)
    cortex.demote(middle)
    _refusals(rig, cortex, middle)

    about = {"tags": ["kiln"], "derived_from": [first], "supersedes": [first], "pending": True}
    body = "Thin the slip with water until it pours freely."
    waiting = [cortex.add("Slip", body, **about).id for _ in range(3)]
    cortex.accept(waiting[0])
    cortex.reject(waiting[1])
    cortex.merge(waiting[2], last)
    cortex.purge()
    cortex.forget(first)

    imported = cortex.import_from("transcript", transcript(), apply=True)
    cortex.evidence(imported["traces"][0]["id"])
    cortex.search("kiln", mode="hybrid")
    cortex.notes()
    with_models(rig, "main")
    run("embeddings", "backfill", "--enable")
    cortex.similar(middle)
    ids = [cortex.add(word, tags=["firing"]).id for word in ("A", "B", "C", "D")]
    for _ in range(3):
        cortex.get(ids[0])
    cortex.undo_consolidation(cortex.consolidate()["run"])

    small = _Watched(rig, kind.init("small", "small"))
    trace = small.add("Kiln")
    small.backup("backup.tar")
    kind.restore_backup("backup.tar", "restored")
    Path("small", trace.path).write_bytes(b"\xff\xfe not UTF-8")
    small.verify()
    small.restore(trace.id)
    small.close()
    damage("small")
    small.verify(repair=True)
