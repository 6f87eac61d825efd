"""The share of LoCoMo's evidence that a pack holds (Maharana et al., ACL 2024)."""

import json
import re
from datetime import datetime
from pathlib import Path
from statistics import mean
from unittest import mock

import rig

from noema_node import Cortex
from noema_node.recall import rank_passages


def load(file, folder):
    """A cortex with one trace for each dated part, and each question with its evidence turns."""
    data, turns = json.loads(file.read_bytes()), {}
    cortex = Cortex.init(folder / file.stem, "locomo")
    for key, part in data.items():
        if re.fullmatch(r"session_\d+", key):
            when = datetime.strptime(data[f"{key}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in part:
                said = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}"
                turns[turn["dia_id"]] = " ".join(said.split())
            name = f"{when:%Y%m%d}-conversation-on-{when.day}-{when:%B-%Y}".lower()
            (cortex.path / f"traces/{name}.md").write_text(
                f"---\nid: {name}\ntitle: Conversation on {when.day} {when:%B %Y}\n"
                f"created: {when.isoformat()}Z\n---\n\n"
                + "\n\n".join(turns[turn["dia_id"]] for turn in part),
                encoding="utf-8",
            )
    questions = []
    for question in data["qa"]:
        cited = [f"D{a}:{b}" for a, b in re.findall(r"(\d+):(\d+)", " ".join(question["evidence"]))]
        evidence = [turns[turn] for turn in cited if turn in turns]
        if question["category"] <= 4 and evidence:
            questions.append((question["question"], evidence))
    cortex.sync()
    return cortex, questions


def shares(cortex, questions):
    for question, evidence in questions:
        text = cortex.recall(question, budget=1200).text
        assert len(text) <= 4800
        yield mean(turn in text for turn in evidence)


def conversations(folder, options):
    return [load(file, folder) for file in sorted(Path(options.locomo).glob("*.json"))]


def score(loaded):
    return mean(share for pair in loaded for share in shares(*pair))


def evidence(folder, options):
    if not options.locomo:
        return {"skipped: no --locomo": {}}
    loaded = conversations(folder, options)
    found = {"questions": sum(len(questions) for _, questions in loaded), "all": score(loaded)}
    found |= {f"conversation {pair[0].path.name}": score([pair]) for pair in loaded}
    for signal in [name for name in rank_passages.WEIGHTS if name != "meaning"]:
        with mock.patch.dict(rank_passages.WEIGHTS, {signal: 0}):
            found[f"without {signal}"] = score(loaded)
    for cortex, _ in loaded:
        rig.noema(cortex.path, "embeddings", "backfill", "--enable")
    return {"noema": found | {"hybrid": score(loaded)}}
