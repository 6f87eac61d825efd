"""Every page of `noema ui` on 100,000 linked notes, and a peer's edit in an open browser."""

import random
import statistics
import time

import rig

from noema_node import Cortex

NOTES = 100_000


def write_linked_notes(folder):
    """In 200 folders. Each links to the one before, to any other, and one in ten to a hub."""
    rng = random.Random(1)
    for number in range(NOTES):
        links = [max(0, number - 1), rng.randrange(NOTES), *[0] * (number % 10 == 0)]
        body = "\n\n".join(rig.prose(rng, 40).capitalize() + "." for _ in range(3))
        file = folder / f"area-{number % 20}/topic-{number % 200}/note-{number}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(
            f"---\ntitle: {rig.prose(rng, 4)}\ntags: [{rig.prose(rng, 1)}]\n---\n\n{body} "
            f"mark{number}\n\n{' '.join(f'[[note-{n}]]' for n in links)}\n"
        )


def prepare(folder):
    """Two cortexes in step, with a divergence and a proposal."""
    here, there = rig.make(folder / "here"), rig.make(folder / "there")
    write_linked_notes(here / "traces")
    rig.noema(here, "sync")
    with rig.Node(there) as node, Cortex(here) as ours, Cortex(there) as theirs:
        ours.add_peer("there", f"http://{rig.HOST}:{node.port}")
        ours.add("Proposal", "Use metric units.", pending=True)
        glaze = ours.add("Glaze", "It is blue.\n", project="kiln")
        ours.sync_peers()
        ours.update(glaze.id, body="It is green.\n")
        theirs.update(glaze.id, body="It is white.\n")
        ours.sync_peers()


def addresses(cortex):
    common, (glaze,), (proposal,), _ = rig.WORDS[:4], *cortex.decisions()
    version = cortex.log("note-77", limit=1)[0]["version"]
    bulk = next(row for row in cortex.activity() if row["notes"] > 1)
    prompt = f"why is {common[0]} {rig.WORDS[300]} {rig.WORDS[5000]}"
    return {
        "overview": "",
        "invite": "invite",
        "notes": "notes",
        "folder": "notes?folder=area-3/topic-23",
        "large_folder": "notes?folder=area-3",
        "tag": f"notes?tag={common[0]}",
        "type_with_no_notes": "notes?type=decision",
        "trash": "notes?area=trash",
        "search_rare": "notes?q=mark77777",
        "search_two_letters": f"notes?q={common[0][:2]}",
        "search_common": f"notes?q={' '.join(common[1:])}",
        "search_common_and_rare": f"notes?q={common[1]} {rig.WORDS[5000]}",
        "note": "note/note-77",
        "hub_note": "note/note-0",
        "editor": "edit/note-77",
        "history": "history",
        "history_of_machine": "history?by=there",
        "history_of_folder": "history?path=area-3",
        "history_of_note": "history?path=note-77",
        "change": f"changes?versions={version}",
        "bulk_change": f"changes?since={bulk['start']}&until={bulk['time']}",
        "undo_preview": f"undo?versions={version}",
        "bulk_undo_preview": f"undo?since={bulk['start']}&until={bulk['time']}",
        "restore_preview": f"undo?as_of={cortex.log(glaze.id)[-1]['time']}",
        "decisions": "decisions",
        "divergence": f"divergence/{glaze.id}",
        "review": f"review/{proposal.id}",
        "agents": "agents?project=kiln",
        "agents_prompt": f"agents?project=kiln&prompt={prompt}",
        "graph": "graph",
        "graph_of_folder": "graph?folder=area-3",
        "graph_of_note": "graph?note=note-77&hops=2",
        "graph_of_hub": "graph?note=note-0",
    }


def _summary(seconds):
    return statistics.median(seconds) * 1000, max(seconds) * 1000


def drive(folder):
    import browser

    here, there, found = folder / "here", folder / "there", {}
    with rig.Node(there) as node, Cortex(here) as ours, Cortex(there) as theirs:
        ours.remove_peer("there")
        ours.add_peer("there", f"http://{rig.HOST}:{node.port}")
        with browser.ui(here) as address, browser.chromium() as chromium:
            rig.wait(lambda: rig.is_caught_up(here) and rig.is_caught_up(there))
            page = chromium.new_page()
            page.goto(address)
            base = page.url
            page.goto("about:blank")

            def load(path):
                start, answer = time.perf_counter(), page.request.get(base + path)
                assert answer.ok, answer.text()
                return time.perf_counter() - start

            for name, path in addresses(ours).items():
                found[name] = _summary([load(path) for _ in range(7)])
            page.goto(base + "note/note-77")
            file, delays = there / theirs.get("note-77").path, []
            for _ in range(10):
                word, start = f"edit{time.time_ns()}", time.perf_counter()
                file.write_text(f"{file.read_text()}\n{word}\n")
                page.wait_for_function("word => document.body.textContent.includes(word)", arg=word)
                delays.append(time.perf_counter() - start)
                time.sleep(random.random() / 2)
            found["peer_edit_shows"] = _summary(delays)
    return {
        heading: {name: pair[column] for name, pair in found.items()}
        for column, heading in enumerate(("median_ms", "slowest_ms"))
    }


def measure(folder, options):
    prepare(folder)
    return drive(folder)
