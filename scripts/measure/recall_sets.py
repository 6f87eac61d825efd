"""Read the four public sets for recall. Each gives cortexes as `{traces, questions}`."""

import json
import lzma
import re
from datetime import datetime
from pathlib import Path


def packed(file):
    """BEAM, REALTALK and XQuAD, which docs/benchmarks.md describes."""
    return json.loads(lzma.decompress(Path(file).read_bytes()))


def locomo(file):
    """One of LoCoMo's own files. Each dated part is a trace, and each turn a paragraph."""
    data, turns, traces, questions = json.loads(file.read_bytes()), {}, {}, []
    for key, part in data.items():
        if re.fullmatch(r"session_\d+", key):
            when = datetime.strptime(data[f"{key}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in part:
                said = f"{turn['speaker']}: {turn['text']} {turn.get('blip_caption', '')}"
                turns[turn["dia_id"]] = " ".join(said.split())
            name = f"{when:%Y%m%d}-conversation-on-{when.day}-{when:%B-%Y}".lower()
            traces[f"{name}.md"] = (
                f"---\nid: {name}\ntitle: Conversation on {when.day} {when:%B %Y}\n"
                f"created: {when.isoformat()}Z\n---\n\n"
                + "\n\n".join(turns[turn["dia_id"]] for turn in part)
            )
    for question in data["qa"]:
        cited = [f"D{a}:{b}" for a, b in re.findall(r"(\d+):(\d+)", " ".join(question["evidence"]))]
        evidence = [[turns[turn]] for turn in cited if turn in turns]
        if question["category"] <= 4 and evidence:
            questions.append({"question": question["question"], "evidence": evidence})
    return {"traces": traces, "questions": questions}


def chats(folder):
    return {
        "BEAM": packed(Path(folder, "recall/beam.json.xz")),
        "REALTALK": packed(Path(folder, "recall/realtalk.json.xz")),
        "LoCoMo": [*map(locomo, sorted(Path(folder, "locomo").glob("*.json")))],
    }


def languages(folder):
    return packed(Path(folder, "recall/xquad.json.xz"))
