"""Fold heads by rule 2."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from noema_node.model.log.history import History, Version
from noema_node.model.merge.rule2 import checkpoint, diff, snapshot, words
from noema_node.model.merge.rule2.replay import Replay, Step, walk, written
from noema_node.model.merge.state import Clash, State
from noema_node.model.text.trace import Doc

# Fewer events than this are replayed faster than a checkpoint is kept.
_FEW = 8


def fold(
    history: History,
    heads: Collection[str],
    first: str = "",
    save: Callable[[str], None] | None = None,
) -> State:
    """`first` names the head that stands where heads clash. `save` is given a checkpoint."""
    docs = {hash: doc for hash in heads if (doc := history.doc(hash))}
    # A purge has no content, so any head that it did not replace beats it.
    quiet = [hash for hash in heads if hash not in docs]
    if len(docs) < 2:
        return State(next(iter(docs.values()), None), tuple(sorted(heads)))
    replay = _replayed(history, docs)
    if save:
        save(checkpoint.dump(replay, docs) if len(replay.snapshots) > _FEW else "")
    steps = replay.merge(docs, first)
    if not first and any(step.is_other_note for step in steps):
        # The note that was begun first keeps the id, whichever was edited last.
        first = min(docs, key=lambda hash: (_root(replay, hash), hash))
        steps = replay.merge(docs, first)
    result, top = steps[-1].after, docs[steps[0].head]
    doc = replay.doc(result)
    if replay.doc(steps[0].after).text == doc.text:
        doc = replace(doc, text=top.text)
    seen = {hash for head in docs for hash in history.version(head).event.seen}
    for step in steps:
        # Whoever had this head in a divergence, and then moved the trace, moved both.
        if step.is_whole and not step.is_other_note and step.head not in seen:
            result = replace(result, form=snapshot.placed(result, replay.snapshots[step.head]))
    return State(
        Doc(result.form.area, result.form.path, doc.text),
        shown=tuple(sorted([step.head for step in steps if not step.clashes] + quiet)),
        diverged=tuple(step.head for step in steps if step.clashes),
        included=tuple(step.head for step in steps if step.clashes and not step.is_whole),
        clashes=tuple(clash for step in steps if step.clashes for clash in _clashes(replay, step)),
        other_notes=tuple((s.head, _root(replay, s.head)[1]) for s in steps if s.is_other_note),
    )


def _root(replay: Replay, head: str) -> tuple[int, str]:
    ranks = (replay.history.version(root).rank for root in replay.snapshots[head].roots)
    return min(ranks, default=(2**63, ""))


def _replayed(history: History, heads: Collection[str]) -> Replay:
    replay, versions = Replay(history), list[Version]()
    for version, is_common in walk(history, heads):
        if is_common and (doc := written(history, version)):
            replay.start_from(version, doc)
            break
        versions.append(version)
        if len(versions) == _FEW and (resumed := _resumed(history, heads, version.event.trace_id)):
            return resumed
    replay.run(versions)
    return replay


def _resumed(history: History, heads: Collection[str], trace_id: str) -> Replay | None:
    """From the checkpoint, unless an event builds on a version that is older than it keeps."""
    if not (saved := history.checkpoint(trace_id)):
        return None
    replay, versions = checkpoint.load(history, saved), list[Version]()
    oldest = min(history.version(hash).depth for hash in replay.snapshots)
    for version, _ in walk(history, heads, replay.snapshots):
        if version.depth <= oldest or len(versions) > 1000:
            return None
        versions.append(version)
    replay.run(versions)
    return replay


def _clashes(replay: Replay, step: Step) -> Iterator[Clash]:
    """The lines in which the merge differs from the one that would prefer this head."""
    theirs = replay.snapshots[step.head]
    other = theirs if step.is_whole else snapshot.merged(replay.weave, theirs, step.before)[0]
    texts = (s.form.head + words.unmarked(replay.weave.text(s.view)) for s in (step.after, other))
    for above, shown, waiting in diff.differing_texts(*texts):
        yield Clash(step.head, above + 1, shown, waiting)
