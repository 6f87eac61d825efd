"""Importing a transcript again keeps what the first release made of it."""

from release import Node
from sessions import CAUSE, agent, claude, talk, write


def test_a_second_import_adds_the_conclusion_and_loses_nothing(tmp_path):
    path = write(tmp_path / "s.jsonl", claude() + talk(agent(CAUSE)))
    with Node.released(tmp_path / "old") as old:
        old.init()
        found = old.json("import", "transcript", str(path), "--apply", "--accept")["traces"]
        before = old.files()
        with old.upgrade() as cortex:
            session, gotcha = cortex.import_from("transcript", path, apply=True)["traces"]
            assert before.items() <= old.files().items() and gotcha["action"] == "unchanged"
            new = cortex.get(session["id"])
            assert new.supersedes == [found[0]["id"]] and CAUSE in new.body
            assert {item["state"] for item in cortex.evidence(found[0]["id"])} == {"verified"}
