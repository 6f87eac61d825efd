"""Cards, which are packs on a fixed subject."""

from support import data

from noema_node.recall import cards


def test_each_card_holds_its_own_traces(a, memory):
    found = {
        name: data(a, "card", name, *["postgres"] * (name == "subject")) for name in cards.CARDS
    }
    assert {name: [item["title"] for item in pack["items"]] for name, pack in found.items()} == {
        "workspace": ["Queue"],
        "subject": ["Queue"],
        "preferences": ["Tabs"],
        "open-questions": ["Shard?"],
        "gotchas": ["New trap", "Old trap"],
        "procedures": ["Release"],
        "handoff": ["Later"],
    }
    assert [item["marks"] for item in found["gotchas"]["items"]] == [[], ["stale"]]
    assert (
        "> When to use: On Tuesdays.\n> When not to use: not stated\n> Tag it.\n"
        in found["procedures"]["text"]
    )
    assert "Unrelated" not in found["subject"]["text"]


def test_a_gotchas_ranking_bonus_fades_with_age(a, memory):
    new, old = (
        item["explain"]["mode"] for item in a.recall("cache", mode="debugging", explain=True).items
    )
    assert old < new / 4
