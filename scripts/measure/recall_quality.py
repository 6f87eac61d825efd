"""How much of the evidence a pack holds, and how often a search ranks the right note first."""

import re
import time
from statistics import mean
from unittest import mock

import recall_sets

from noema_node import Cortex
from noema_node.recall import rank_passages


def cortex_of(traces, folder):
    cortex = Cortex.init(folder, "bench")
    for name, text in traces.items():
        (cortex.folder / name).write_text(text, encoding="utf-8")
    cortex.sync()
    return cortex


def shares(chat, pack):
    """For each question, the share of its evidence that stands whole in the pack."""
    found = []
    for question in chat["questions"]:
        text = pack(question["question"])
        assert len(text) <= 4800
        text = " ".join(re.sub(r"(?m)^> ?", "", text).split())
        entries = question["evidence"]
        found.append(mean(any(" ".join(t.split()) in text for t in texts) for texts in entries))
    return found


def recalled(chats, cortexes):
    return [
        shares(chat, lambda question, cortex=cortex: cortex.recall(question, budget=1200).text)
        for chat, cortex in zip(chats, cortexes, strict=True)
    ]


def overall(by_chat):
    return mean(share for found in by_chat for share in found)


def with_models(chats, cortexes):
    """The score and the time of a query, with embeddings and then with the reranker too."""
    found = {}
    for name, rerank in (("embeddings", False), ("reranked", True)):
        for cortex in cortexes:
            cortex.backfill_embeddings(enable=True, rerank=rerank)
        start = time.perf_counter()
        ours = recalled(chats, cortexes)
        found[f"{name}, ms a query"] = 1000 * (time.perf_counter() - start) / sum(map(len, ours))
        found |= {name: overall(ours), f"{name}, held out": overall(ours[1::2])}
    return found


def of_chats(chats, folder, options):
    """Every second chat is also scored apart. docs/benchmarks.md says which were tuned on."""
    import recall_baselines

    cortexes = [cortex_of(chat["traces"], folder / str(i)) for i, chat in enumerate(chats)]
    ours = recalled(chats, cortexes)
    theirs = [shares(chat, recall_baselines.packer(chat["traces"])) for chat in chats]
    found = {"questions": sum(map(len, ours)), "noema": overall(ours), "baseline": overall(theirs)}
    found |= {"noema, held out": overall(ours[1::2]), "baseline, held out": overall(theirs[1::2])}
    for signal in rank_passages.WEIGHTS.keys() - {"meaning"} if options.ablate else ():
        with mock.patch.dict(rank_passages.WEIGHTS, {signal: 0}):
            found[f"without {signal}"] = overall(recalled(chats, cortexes))
    if options.semantic:
        found |= with_models(chats, cortexes)
    for cortex in cortexes:
        cortex.close()
    return found


def first_hits(cortex, questions, folder=""):
    hits = (cortex.search(question["question"], limit=1) for question in questions)
    paths = (found[0].path if found else "" for found in hits)
    return mean(
        p == f"traces/{folder}{q['evidence']}" for p, q in zip(paths, questions, strict=True)
    )


def of_languages(sets, folder):
    """Each language has a cortex of its own, and is also asked of one that mixes them all."""
    import recall_baselines

    found = {"noema": {}, "baseline": {}, "noema, all mixed": {}}
    every = {f"{code}-{n}": text for code, one in sets.items() for n, text in one["traces"].items()}
    with cortex_of(every, folder / "mixed") as mixed:
        for code, one in sets.items():
            questions, first = one["questions"], recall_baselines.finder(one["traces"], code)
            with cortex_of(one["traces"], folder / code) as cortex:
                found["noema"][code] = first_hits(cortex, questions)
            found["baseline"][code] = mean(first(q["question"]) == q["evidence"] for q in questions)
            found["noema, all mixed"][code] = first_hits(mixed, questions, f"{code}-")
    return found


def evidence(folder, options):
    if not options.data:
        return {"skipped: no --data": {}}
    sets = recall_sets.chats(options.data).items()
    return {name: of_chats(chats, folder / name, options) for name, chats in sets}


def languages(folder, options):
    if not options.data:
        return {"skipped: no --data": {}}
    return of_languages(recall_sets.languages(options.data), folder)
