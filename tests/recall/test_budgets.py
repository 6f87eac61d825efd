"""Budgets hold in every script. The counts were made once with cl100k."""

import json
from itertools import product

import pytest

from noema_node.model.text import tokens

PROSE = "We decided to keep the jobs in one table, because the other store lost some of them. "
CHINESE = "我们决定把任务放在一张表里，因为另一个系统在三月的故障中丢失了数据。"
COUNTED = [
    (PROSE, 20),
    (CHINESE, 35),
    ("Мы решили хранить задания в одной таблице, потому что другая система их теряла.", 31),
    ("قررنا حفظ المهام في جدول واحد لأن النظام الآخر فقد بعضها", 39),
    ("เราตัดสินใจเก็บงานไว้ในตารางเดียว เพราะระบบอื่นทำข้อมูลหาย", 50),
    ("Kami menyimpan pekerjaan di dalam satu tabel, karena sistem yang lain menghilangkannya.", 22),
    ("Työt säilytetään yhdessä taulussa, koska toinen järjestelmä ei ole luotettava.", 31),
    ("commit 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b took 1234.567 s", 35),
    ("🎉🔥🧪🚀🦀", 15),
]


@pytest.mark.parametrize(("text", "count"), COUNTED)
def test_the_estimate_is_at_least_the_real_count_and_near_it(text, count):
    assert count <= tokens.estimate(text) <= 1.75 * count


def test_english_prose_fills_four_characters_a_token(a):
    endings = product(PROSE.split(), ("today", "together", "afterwards", "regardless"))
    a.add("Jobs", "\n\n".join(PROSE + " ".join(ending) for ending in endings))
    assert 4650 < len(a.card("subject", subject="jobs", budget=1200).text) <= 4800


@pytest.mark.parametrize("budget", [100, 400])
def test_a_chinese_passage_is_cut_from_where_it_matches(a, budget):
    a.add("Queue", CHINESE * 12 + "温室每天早上浇水。" + CHINESE * 12)
    made = a.recall("温室浇水", budget=budget)
    assert "> …温室每天早上浇水。" in made.text and made.text.endswith("…\n")
    assert len(made.items[0]["passages"][0]) * 1.3 < budget


def test_cards_exports_and_briefings_count_by_script(a):
    a.add("Where we stopped", CHINESE * 25, tags=["handoff"])
    for number in range(20):
        a.add(f"Rule {number}", f"{number} {CHINESE * 3}", type="preference")
    exported = a.export("json", budget=400)
    texts = a.card("preferences", budget=400).text, a.export("gemini", budget=400), exported
    assert all(0 < text.count(CHINESE) * dict(COUNTED)[CHINESE] <= 400 for text in texts)
    assert json.loads(exported)
    briefing = a.briefing().text
    assert "cut short" in briefing and "## Rule" in briefing
    assert 10 < briefing.count(CHINESE) <= 1200 / dict(COUNTED)[CHINESE]
