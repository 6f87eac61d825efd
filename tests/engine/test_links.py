"""Links between traces."""

from support import save


def test_wikilinks_are_links_except_in_code(a):
    for name in ("Kiln", "Oven", "Wheel", "Inline", "Fenced"):
        save(a, f"tools/{name}.md", "text")
    save(a, "k.md", "[[Kiln]] [[oven|x]] [[Wheel#Use]] [[Lost]] `[[Inline]]`\n```\n[[Fenced]]\n```")
    assert [link["title"] for link in a.lineage("k.md")["links"]] == ["Kiln", "Oven", "Wheel", None]
    assert [link["title"] for link in a.lineage("tools/Oven.md")["backlinks"]] == ["k"]
    assert a.lineage("tools/Fenced.md")["backlinks"] == []
