"""Two cortexes differ only in what an agent may not read, and give it the same answers."""

import json
import os
import random
import re
import subprocess
import zlib

import pytest
from clients import raw_stdio
from support import NOEMA, configure, save

from noema_node import Cortex, NoemaError, Principal
from noema_node.model import clock
from noema_node.recall.cards import CARDS

WORDS = """kiln glaze clay wheel Contoso Fabrikam invoice budget parser cache queue token deploy
    retryCount retry count src/pay.py договор договора 東京 40 41 for""".split()  # noqa: SIM905
TYPES = ("note", "decision", "fact", "preference", "skill", "intent")
HIDING = (
    "sensitivity: restricted",
    "agents: [another]",
    "status: quarantined",
    "sensitivity: confidential",
)
HIDDEN_NAMES = [
    "20250101-h1",
    "20250101-h2",
    "20250101-h3",
    "20250101-h",
    "003-h1",
    "003-h1.md",
    "Merger",
    "held.md",
]


def words(rng, most):
    return " ".join(rng.choices(WORDS, range(len(WORDS), 0, -1), k=rng.randint(1, most)))


def note(rng, trace_id, *lines, body=""):
    keys = [
        f"id: {trace_id}",
        f"title: {words(rng, 3)}",
        f"type: {rng.choice(TYPES)}",
        f"tags: [{rng.choice(['gotcha', 'handoff', 'question', 'misc'])}]",
        f"files: [{rng.choice(['src/pay.py', 'src/other.py'])}]",
        *lines,
    ]
    links = (
        f"See [[20250101-n{rng.randrange(40)}]], [[20250101-h{rng.randrange(9)}]] and [[Merger]]."
    )
    paragraphs = [words(rng, 25) for _ in range(rng.randint(1, 4))]
    return "---\n" + "\n".join(keys) + "\n---\n" + "\n\n".join([*paragraphs, links, body])


def notes(seed):
    """Each note's path and text, and whether it is hidden. The two kinds alternate."""
    rng = random.Random(seed)
    for i in range(40):
        # "everywhere" and "always" are in so many passages that recall reads only the newest.
        filler = "\n\n".join(f"everywhere always {words(rng, 2)}" for _ in range(30))
        more = [f"supersedes: [20250101-n{i - 5}]"] * (i % 9 == 8) + ["status: pending"] * (i == 7)
        more += [f"derived_from: [20250101-h{i}]", "updated: 2025-01-01"]
        yield f"{i:03}-n.md", note(rng, f"20250101-n{i}", *more, body=filler), False
        for j in range(rng.randint(1, 3)):
            points = (
                f"{rng.choice(['supersedes', 'derived_from'])}: [20250101-n{rng.randrange(40)}]"
            )
            text = note(
                rng, f"20250101-h{i + 100 * j}", rng.choice(HIDING), points, body=filler[:200]
            )
            area = rng.choice(["traces"] * 6 + ["archive/traces", "trash/traces"])
            yield f"{area}/{i:03}-h{j}.md", text, True
    yield "offer.md", f"---\n{HIDING[0]}\n---\nWe sell to Contoso for 40.", True
    yield "merger.md", f"---\ntitle: Merger\n{HIDING[2]}\n---\n" + "Fabrikam " * 90, True
    yield "held.md", f"---\n{HIDING[0]}\n---\nghp_{'a1B2' * 9}", True
    yield "twin.md", f"---\n{HIDING[0]}\n---\nkiln", True
    yield "archive/traces/twin.md", "---\nid: 20250101-twin\n---\nkiln", False
    yield (
        "recipe.md",
        "---\nid: 20250101-recipe\ntitle: Celadon\n---\nfeldspar whiting silica kaolin",
        False,
    )
    # These are the newest, and more than any cut-off takes.
    crowd = "type: preference\ntags: [handoff]\nfiles: [src/other.py]\nupdated: 2025-06-01"
    body = "Contoso kiln [[20250101-n1]]\n\neverywhere always\n\n"
    body += "feldspar whiting silica kaolin celadon"
    for i in range(520):
        yield f"zz-{i}.md", f"---\n{crowd}\n{HIDING[i % 4]}\n---\n{body}\n\neverywhere always", True


def embed(request):
    """Small whole numbers, in which texts that share words are close."""
    found = []
    for index, text in enumerate(request["input"]):
        vector = [0] * 16
        for word in text.lower().split():
            vector[zlib.crc32(word.encode()) % 16] += 1
        found.append({"index": index, "embedding": vector})
    return {"data": found}


@pytest.fixture
def pair(tmp_path, stack):
    made = []
    for with_hidden in (False, True):
        cortex = stack.enter_context(Cortex.init(tmp_path / str(with_hidden), "same"))
        for place, (path, text, is_hidden) in enumerate(notes(1)):
            if with_hidden or not is_hidden:
                os.utime(save(cortex, path, text), (1_700_000_000 + place,) * 2)
        assert cortex.lineage("20250101-n8")["supersedes"][0]["title"]
        made.append(cortex)
    return made


def queries():
    rng = random.Random(2)
    fixed = ['"Contoso for 40"', '"Contoso for 41"', "everywhere always", "kiln everywhere"]
    return [*fixed, "feldspar", "retryCount", "договоры", *(words(rng, 4) for _ in range(15))]


def comparable(answer):
    """Versions are hashes of signed events, so they and the events' times always differ."""
    text = json.dumps(answer, default=vars, ensure_ascii=False)
    return re.sub(r'(\\?"(?:version|timestamp)\\?": \\?")[^"\\]*', r"\1", text)


def differences(ask, pair):
    without, with_hidden = ({key: comparable(said) for key, said in ask(c)} for c in pair)
    assert len({*without.values()}) > len(without) / 4
    return [key for key in without if without[key] != with_hidden[key]]


def tool_calls():
    for query in queries():
        yield "search_traces", {"query": query}
        yield "recall_context", {"query": query}
        yield "recall_context", {"query": query, "mode": "debugging", "files": ["src/other.py"]}
    for ref in (*(f"20250101-n{i}" for i in range(0, 40, 3)), "twin.md", *HIDDEN_NAMES):
        for name in ("get_trace", "trace_lineage", "trace_history"):
            yield name, {"id": ref}
    for only in ({}, {"area": "all"}, {"tags": ["handoff"]}, {"offset": 20}):
        yield "list_traces", only
    yield from (("browse", only) for only in ({}, {"entity": "Contoso"}))
    yield "federation_status", {}
    yield from (("recent_changes", {"path": name}) for name in HIDDEN_NAMES)
    yield "append_trace", {"id": "twin.md", "content": "more"}
    yield "create_trace", {"title": "The celadon", "body": "feldspar whiting silica kaolin"}


def test_every_tool_and_hook_answers_the_same(pair):
    def ask(cortex):
        for event, prompt in (("session-start", ""), *(("prompt", q) for q in queries()[:10:2])):
            command = [*NOEMA, "--cortex", cortex.path, "hook", event]
            message = json.dumps({"prompt": prompt})
            yield (event, prompt), subprocess.check_output(command, input=message, text=True)
        with raw_stdio(cortex, "--no-watch") as tools:
            reading = {n for n, t in tools.listed().items() if t["annotations"].get("readOnlyHint")}
            assert reading and reading <= {name for name, _ in tool_calls()}
            for name, arguments in tool_calls():
                yield (name, str(arguments)), tools.raw(name, **arguments)

    assert differences(ask, pair) == []


def calls(agent, **options):
    """Through Python, which also gives the scores. They have to agree to the last digit."""
    for query in queries():
        yield ("search", query), agent.search(query, **options)
        yield ("typing", query), agent.search(query, typing=True, limit=3)
        yield ("recall", query), agent.recall(query, explain=True, mode="onboarding")
    for i in range(0, 40, 5):
        yield ("similar", i), agent.similar(f"20250101-n{i}")
        yield ("neighbors", i), agent.neighbors(f"20250101-n{i}", hops=2, limit=5)
    yield "warnings", agent.warnings()


@pytest.fixture
def as_agent(stack, monkeypatch):
    now = clock.now_ms()
    monkeypatch.setattr(clock, "now_ms", lambda: now)
    return lambda cortex, **limits: stack.enter_context(
        Cortex(cortex.path, principal=Principal.agent(**limits))
    )


def test_scores_cards_and_exports_are_the_same_for_an_agent_and_not_for_the_user(pair, as_agent):
    def ask(cortex):
        yield from calls(cortex)
        for name in CARDS:
            yield name, cortex.card(name, "Contoso" * (name == "subject"))
        yield "export", cortex.export("agents-md")
        yield "briefing", cortex.briefing()
        yield from ((("offer", query), cortex.offer(query)) for query in queries())
        yield "files", cortex.recall("kiln", mode="debugging", files=["src/other.py"], explain=True)

    assert differences(ask, map(as_agent, pair)) == []
    assert {("search", "feldspar"), "preferences"} <= {*differences(ask, pair)}
    assert pair[1].recall('"Contoso for 40"').withheld["sensitive"]


def test_a_second_cortex_hides_by_its_own_lower_ceiling(a, pair, as_agent):
    own = as_agent(a, max_sensitivity="restricted")

    def ask(cortex):
        also = [as_agent(cortex, max_sensitivity="restricted")]
        for query in queries():
            yield query, own.recall(query, also=also, explain=True, mode="onboarding")
        yield "briefing", own.briefing(also=also)

    assert differences(ask, pair) == []


def test_search_by_meaning_is_the_same(pair, as_agent, model_server):
    server = model_server(embed)
    for cortex in pair:
        configure(cortex, "search", semantic_enabled=True, embedding_endpoint=server.url)
        cortex.backfill_embeddings()
        save(cortex, "zz-new.md", "---\nid: 20250101-new\nupdated: 2025-01-01\n---\nkiln glaze")
        os.utime(cortex.folder / "zz-new.md", (1_700_000_000,) * 2)
    # More than a search embeds on the spot.
    for i in range(25):
        save(pair[1], f"zz-later-{i}.md", f"---\n{HIDING[0]}\n---\nkiln")
    for mode in ("semantic", "hybrid"):
        assert differences(lambda c, mode=mode: calls(as_agent(c), mode=mode), pair) == []


def test_a_note_stops_counting_as_soon_as_it_is_hidden(a, b, as_agent):
    for cortex in (a, b):
        for title in ("Kiln", "Glaze", "Clay", "Wheel"):
            cortex.add(title, f"{title} notes", sensitivity="public")
    agents = [as_agent(cortex, max_sensitivity="public") for cortex in (a, b)]
    offer = b.add("Offer", "The kiln for 40.", sensitivity="public")

    def scores():
        return {agent.search("kiln notes")[0].score for agent in agents}

    assert len(scores()) == 2
    b.update(offer.id, sensitivity="internal")
    assert len(scores()) == 1
    with pytest.raises(NoemaError, match="no trace"):
        agents[1].get(offer.id)


def test_notes_outside_an_agents_folders_change_nothing(a, b, as_agent):
    for cortex in (a, b):
        for place, (path, text, is_hidden) in enumerate([*notes(2)][:60]):
            if cortex is b or not is_hidden:
                text = re.sub("|".join(map(re.escape, HIDING)), "x: y", text)
                folder = "Workshop/" if is_hidden else "Work/"
                file = save(
                    cortex, folder + path.rpartition("/")[2], text.replace("\n", "\norigin: x\n", 1)
                )
                os.utime(file, (1_700_000_000 + place,) * 2)

    def ask(agent):
        for query in queries():
            yield query, [(hit.id, hit.score) for hit in agent.search(query)]
            yield ("recall", query), agent.recall(query).text
            yield ("offer", query), agent.offer(query).text
        yield "browse", agent.browse()

    assert differences(ask, [as_agent(cortex, folders=["Work"]) for cortex in (a, b)]) == []
    assert differences(ask, map(as_agent, (a, b)))
