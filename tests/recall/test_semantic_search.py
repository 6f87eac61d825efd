"""Semantic search, with the real model and with a scripted server."""

import pytest
from support import agree, configure, data, free_port, run, until

from noema_node import NoemaError
from noema_node.recall import embedders

TOPICS = [("kiln", "oven"), ("cat", "kitten"), ("boat", "ship")]


def by_topic(request):
    vectors = [
        [sum(map(text.lower().count, words)) for words in TOPICS] for text in request["input"]
    ]
    return {"data": [{"index": i, "embedding": vector} for i, vector in enumerate(vectors)][::-1]}


@pytest.fixture
def server(a, model_server):
    started = model_server(by_topic)
    configure(a, "search", semantic_enabled=True, embedding_endpoint=started.url)
    return started


def titles(hits):
    return [hit.title for hit in hits]


def vectors(cortex):
    """Those of every model. `embeddings_status` counts only the current model's."""
    return cortex._engine.db.execute("SELECT count(*) FROM vectors").fetchone()[0]


def test_the_real_model_finds_a_trace_that_shares_no_word(a):
    try:
        embedders.load(embedders.DEFAULT_MODEL, download=False)
    except NoemaError:
        pytest.skip("the model is not downloaded; scripts/test fetches it")
    wanted = a.add("Automobile", "The mechanic replaced my sedan's brakes.")
    a.add("Supper", "Lentil soup needs more cumin.")
    a.add("Taxes", "File the return before April.")
    query = "car repair"
    assert data(a, "embeddings", "backfill", "--enable")["embedded"] == 3
    assert a.search(query) == [] and a.recall(query, lexical=True).items == []
    for mode in ("--semantic", "--hybrid"):
        assert [hit["id"] for hit in data(a, "search", mode, query)] == [wanted.id]
    (item,) = a.recall(query, explain=True).items
    assert item["id"] == wanted.id and item["explain"]["meaning"] > 0
    assert a.similar(a.add("Garage", "My truck needs new tyres.").id)[0].id == wanted.id


def test_only_passages_that_changed_are_embedded_again(a, server):
    trace = a.add("One", "A kiln.\n\nA cat.")
    a.add("Two", "A boat.", tags=["x"])
    assert titles(a.search("kitten", mode="semantic")) == ["One"]
    assert a.search("kitten", mode="semantic", tags=["x"]) == []
    a.update(trace.id, body="A kiln.\n\nA ship.")
    assert a.backfill_embeddings()["new_passages"] == 1
    assert a.search("kitten", mode="semantic") == []
    assert titles(a.search("ship", mode="hybrid")) == ["One", "Two"]
    configure(a, "search", embedding_model="another")
    assert data(a, "embeddings", "status")["missing"] == 2
    assert data(a, "embeddings", "backfill")["new_passages"] == vectors(a) == 3


def test_embeddings_stay_local_and_are_erased(a, b, server):
    one, two = a.add("One", "kiln"), a.add("Two", "cat")
    assert a.search("oven", mode="semantic")
    agree(a, b)
    b.forget(one.id)
    b.remove(two.id)
    b.purge()
    assert (vectors(a), vectors(b)) == (2, 0)
    agree(a, b)
    assert vectors(a) == 0 and a.search("oven", mode="semantic") == []


def test_semantic_search_keeps_the_sensitivity_ceiling(a, server):
    a.add("Hidden", "kiln", sensitivity="restricted")
    assert a.recall("oven").withheld == {"sensitive": 1} and a.recall("oven").text == ""


def test_a_running_node_embeds_new_traces(a, server, serve):
    serve(a)
    for count in (1, 2):
        a.add(f"Note {count}", "kiln")
        until(lambda count=count: vectors(a) == count)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("off", "is off"),
        ("down", "does not answer"),
        ("junk", "one vector"),
        ("absent", "not on this machine"),
    ],
)
def test_without_a_model_results_are_lexical_with_a_note(
    a, model_server, monkeypatch, tmp_path, fault, words
):
    trace = a.add("Kiln")
    a.add("Kiln again")
    urls = {
        "down": f"http://127.0.0.1:{free_port()}",
        "junk": model_server(lambda _: {"data": [7]}).url,
    }
    configure(a, "search", semantic_enabled=fault != "off", embedding_endpoint=urls.get(fault, ""))
    monkeypatch.setattr(embedders, "_loaded", {})
    monkeypatch.setenv("FASTEMBED_CACHE_PATH", str(tmp_path / "empty"))
    for command in (["search", "--hybrid", "kiln"], ["similar", trace.id], ["recall", "kiln"])[
        : 3 - (fault == "off")
    ]:
        result = run(a, *command)
        assert "Kiln again" in result.stdout and words in result.stderr
