"""An agent's folders, and traces that name their agents."""

import pytest
from support import agree, configure, read, run, save, swap

from noema_node import Cortex, NoemaError, NotFoundError, Principal


@pytest.fixture
def agent(stack):
    return lambda cortex, name="bot", **limits: stack.enter_context(
        Cortex(cortex.path, principal=Principal.agent(name, **limits))
    )


def paths(cortex):
    return sorted(trace.path.removeprefix("traces/") for trace in cortex.list(area="all"))


def test_an_agent_reads_and_changes_only_what_is_in_its_folders(a, agent):
    for path in ("topmost.md", "Work/a.md", "Work/Deep/b.md", "Workshop/c.md", "W%/d.md"):
        save(a, path, f"kiln {path}\n")
    bot = agent(a, folders=["./Work/", "W%"])
    assert paths(bot) == ["W%/d.md", "Work/Deep/b.md", "Work/a.md"]
    assert len(bot.search("kiln")) == len(bot.recall("kiln").items) == 3
    for call in (bot.get, bot.events, bot.remove, lambda ref: bot.append(ref, "x")):
        with pytest.raises(NotFoundError):
            call(a.get("Workshop/c.md").id)
    events = str(bot.sync_events(limit=100))
    assert "Work/a.md" in events and "Workshop" not in events and "topmost" not in events
    assert bot.add("Mine").path.startswith("traces/Work/")
    assert bot.recover(bot.remove("Work/a.md").id).path == "traces/Work/a.md"


def test_a_version_from_before_a_note_came_into_the_folder_stays_hidden(a, agent):
    file = save(a, "Private/plan.md", "The plan.\n\nThe price is 900.\n")
    old = a.get("plan")
    a.update(old.id, body="The plan.\n")
    (a.folder / "Work").mkdir()
    file.rename(a.folder / "Work/plan.md")
    a.sync()
    bot = agent(a, folders=["Work"])
    assert bot.get(old.id).body == "The plan.\n"
    with pytest.raises(NotFoundError):
        bot.get(old.id, old.version)
    assert "The price" not in str(bot.sync_events(limit=100))
    assert "The price" in str(a.sync_events(limit=100))


@pytest.mark.parametrize(
    ("folders", "place"),
    [((), "Agents"), (["Work"], "Work/Agents"), (["Work", "Agents"], "Agents")],
)
def test_in_a_vault_an_agents_notes_have_a_folder_of_their_own(tmp_path, agent, folders, place):
    (tmp_path / "vault").mkdir()
    with Cortex.adopt(tmp_path / "vault") as vault:
        made = agent(vault, folders=folders).add("Learned")
        assert (tmp_path / "vault" / place / f"{made.id}.md").exists()
        assert "Agents" not in vault.add("The user's").path


@pytest.mark.parametrize(
    ("line", "readers"),
    [
        ("agents: [Bot, ci]", {"bot", "ci"}),
        ("agents: bot, ci", {"bot", "ci"}),
        ("agents:\n  - ci", {"ci"}),
        ("agents: none", set()),
        ("agents: []", set()),
        ("agents: [bot", set()),
        ("agents: {bot: yes}", set()),
        ("agents:", {"bot", "ci", "agent"}),
    ],
)
def test_a_trace_names_the_agents_that_may_read_it(a, agent, line, readers):
    save(a, "note.md", f"---\n{line}\n---\nkiln\n")
    for ask in (Cortex.list, lambda c: c.search("kiln"), lambda c: c.recall("kiln").items):
        assert {name for name in ("bot", "ci", "agent") if ask(agent(a, name))} == readers
    assert bool(a.recall("kiln").items) == ("agent" in readers)
    assert a.search("kiln") and a.recall("kiln", max_sensitivity="restricted").items


def test_only_the_user_opens_a_trace_to_more_agents(a, agent):
    made, bot = a.add("Kiln", agents="bot, ci"), agent(a)
    for wider in ("", "bot, ci, other"):
        with pytest.raises(NoemaError, match="adding to its agents"):
            bot.update(made.id, agents=wider)
    bot.update(made.id, agents="bot")
    assert paths(agent(a, "ci")) == []
    run(a, "update", made.id, "--agents", "")
    assert paths(agent(a, "ci"))


def test_a_proposal_is_as_closed_as_the_trace_that_it_repeats(a, agent):
    save(a, "Work/plan.md", "---\nagents: bot\n---\nThe price is 900.\n")
    configure(a, "review", agent_writes=True)
    proposal = agent(a).append("Work/plan.md", "More.")
    for other in (agent(a, "ci"), agent(a, folders=["Home"])):
        with pytest.raises(NotFoundError):
            other.get(proposal.id)
    a.accept(proposal.id)
    assert read(a, "Work/plan.md") == "---\nagents: bot\n---\nThe price is 900.\nMore.\n"


def test_a_divergence_is_in_its_notes_folder_and_as_closed_as_every_side(a, b, agent):
    save(a, "Work/plan.md", "---\nagents: bot, ci\n---\nIt is one.\n")
    agree(a, b)
    swap(a, "Work/plan.md", "one", "two")
    swap(b, "Work/plan.md", "one", "three")
    swap(b, "Work/plan.md", "bot, ci", "bot")
    agree(a, b)
    assert paths(agent(a, "ci")) == paths(agent(a, folders=["Home"])) == []
    bot = agent(a, folders=["Work"])
    assert len(paths(bot)) == 2
    bot.resolve("Work/plan.md", union=True)
    assert paths(agent(a, "ci")) == []


def test_text_written_for_one_agent_is_not_merged_into_a_note_that_was_opened(a, b, agent):
    save(a, "plan.md", "---\ntitle: Plan\nagents: bot\n---\nOne.\n")
    agree(a, b)
    swap(a, "plan.md", "agents: bot\n", "")
    swap(b, "plan.md", "One.\n", "One.\nThe price is 900.\n")
    agree(a, b)
    assert agent(a, "ci").search("price") == []
    assert agent(a).search("price")


@pytest.mark.parametrize(
    "folder", ["..", "../x", "/etc", "", ".", ".obsidian", "work", "Work/a.md"]
)
def test_a_folder_that_cannot_be_meant_is_refused(a, folder):
    save(a, "Work/a.md", "a")
    with pytest.raises(NoemaError):
        a.check_folders([folder])
    assert a.check_folders([str(a.folder / "Work"), "Work/", "New"]) == ["Work", "New"]
    assert "no folder 'New'" in a.warnings()[0]
