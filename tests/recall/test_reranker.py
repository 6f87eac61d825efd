"""The reranker and the multilingual model, with a scripted model and with the real ones."""

import socket

import numpy as np
import pytest
from support import configure, data, run

from noema_node import Cortex, NoemaError, Principal
from noema_node.recall import embedders, reranker
from noema_node.store.config.cortex_md import DEFAULT_RERANKER, MULTILINGUAL_MODEL


def real(load, model):
    try:
        return load(model, download=False)
    except NoemaError:
        pytest.skip("the model is not downloaded; scripts/test fetches it")


class LikesDawn:
    def __init__(self):
        self.read = []

    def judge(self, query, texts):
        self.read += texts
        return np.array([100.0 * ("dawn" in text) for text in texts])


@pytest.fixture
def kilns(a, model_server):
    """Every text means the same to this server, so the words and the reranker decide."""
    server = model_server(lambda asked: {"data": [{"embedding": [1]} for _ in asked["input"]]})
    configure(a, "search", semantic_enabled=True, embedding_endpoint=server.url, rerank=True)
    a.add("Kiln", "The kiln is a gas kiln.")
    a.add("Rota", "We light the kiln at dawn, and take turns to watch over it.")
    return a


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(reranker, "_loaded", {DEFAULT_RERANKER: LikesDawn()})
    return reranker.load(DEFAULT_RERANKER, download=False)


def recalled(cortex, query, **options):
    return [item["title"] for item in cortex.recall(query, **options).items]


def test_it_reorders_recall_and_search_and_explains_its_share(kilns, model):
    assert recalled(kilns, "kiln", lexical=True) == ["Kiln", "Rota"]
    assert kilns.search("kiln", mode="lexical")[0].title == "Kiln"
    assert recalled(kilns, "gas kiln", strict=True) == ["Kiln"] and not model.read
    first, second = kilns.recall("kiln", explain=True).items
    assert first["title"] == "Rota" and first["explain"]["rerank"] > 0 > second["explain"]["rerank"]
    assert sum(first["explain"].values()) == pytest.approx(first["score"])
    for mode in ("semantic", "hybrid"):
        assert [hit.title for hit in kilns.search("kiln", mode=mode, limit=1)] == ["Rota"]
    assert data(kilns, "embeddings", "backfill", "--no-rerank")["reranker"] is None
    assert recalled(kilns, "kiln") == ["Kiln", "Rota"]


def test_it_reads_a_bounded_number_of_passages(kilns, model):
    kilns.add("Log", "\n\n".join(f"The kiln had firing {n}." for n in range(200)))
    assert kilns.recall("kiln firing", budget=5000).text.count("had firing") > reranker.CANDIDATES
    assert len(model.read) == reranker.CANDIDATES
    assert any(text.count("had firing") == 2 for text in model.read), "each has the one before it"


def test_other_languages_keep_their_order(kilns, model):
    for query in ("Wann wird der kiln angezündet", "когда топят kiln", "kiln 什么时候点火"):
        assert recalled(kilns, query) == ["Kiln", "Rota"]
    assert not model.read
    kilns.add("Kiln, kiln", "Der kiln ist ein kiln, und das ist nicht neu.")
    place = recalled(kilns, "kiln", lexical=True).index("Kiln, kiln")
    assert recalled(kilns, "kiln").index("Kiln, kiln") == place and len(model.read) == 2


def test_a_hidden_trace_is_not_read_and_changes_no_score(kilns, model):
    def seen():
        with Cortex(kilns.path, principal=Principal.agent("helper")) as agent:
            hits = agent.search("kiln", mode="hybrid")
            return agent.recall("kiln", explain=True), [(hit.id, hit.score) for hit in hits]

    before = seen()
    kilns.add("Secret", "The kiln at dawn.", sensitivity="restricted")
    assert seen() == before and model.read and "Secret" not in "".join(model.read)


@pytest.mark.parametrize("fault", ["not on this machine", "cannot be loaded"])
def test_without_its_model_results_stand_with_a_warning(kilns, monkeypatch, tmp_path, fault):
    monkeypatch.setattr(reranker, "_loaded", {})
    monkeypatch.setenv("FASTEMBED_CACHE_PATH", str(tmp_path / "empty"))
    looked_up = []
    monkeypatch.setattr(socket, "getaddrinfo", only_loopback(looked_up))
    if fault == "cannot be loaded":
        configure(kilns, "search", rerank_model=str(tmp_path))
    commands = (["recall", "kiln"], ["search", "--hybrid", "kiln"])
    results = [run(kilns, *command) for command in commands]
    assert all("not reranked" in one.stderr and fault in one.stderr for one in results)
    configure(kilns, "search", rerank=False)
    assert [one.stdout for one in results] == [run(kilns, *command).stdout for command in commands]
    assert {*looked_up} <= {"127.0.0.1"}


def only_loopback(looked_up, look_up=socket.getaddrinfo):
    def guarded(host, *rest, **options):
        looked_up.append(host)
        assert host == "127.0.0.1"
        return look_up(host, *rest, **options)

    return guarded


def test_a_model_that_cannot_load_changes_no_setting(a, tmp_path):
    configure(a, "search", rerank_model=str(tmp_path))
    before = (a.path / "cortex.md").read_text()
    for flags in (["--rerank"], ["--model", "klingon"]):
        assert "No setting was changed" in run(a, "embeddings", "backfill", *flags, code=1).stderr
    assert (a.path / "cortex.md").read_text() == before


def test_the_real_reranker_gives_the_scores_that_its_makers_publish(kilns):
    texts = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
        "Berlin is well known for its museums.",
    ]
    logits = real(reranker.load, DEFAULT_RERANKER).judge("How many people live in Berlin?", texts)
    assert logits.tolist() == pytest.approx([8.607, -4.320], abs=0.01)
    configure(kilns, "search", rerank=False)
    assert recalled(kilns, "what time is the kiln started")[0] == "Kiln"
    assert data(kilns, "embeddings", "backfill", "--rerank")["reranker"] == DEFAULT_RERANKER
    assert kilns.search("what time is the kiln started", mode="hybrid")[0].title == "Rota"


def test_a_german_or_chinese_question_finds_an_english_note(a):
    real(embedders.load, MULTILINGUAL_MODEL)
    a.add("Garage", "The mechanic replaced my sedan's brakes.")
    a.add("Supper", "Lentil soup needs more cumin.")
    a.add("Taxes", "File the return before April.")
    status = data(a, "embeddings", "backfill", "--model", "multilingual")
    assert (status["enabled"], status["model"], status["embedded"]) == (True, MULTILINGUAL_MODEL, 3)
    for query in ("Wer hat mein Auto repariert?", "谁修了我的车？"):
        assert recalled(a, query, lexical=True) == [] and recalled(a, query)[0] == "Garage"
