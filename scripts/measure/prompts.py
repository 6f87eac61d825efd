"""How often the prompt hook is silent when it should be, and gives the right memory otherwise."""

import json
import shutil
from pathlib import Path
from statistics import mean

from noema_node import Cortex, Principal
from noema_node.recall import vector_index
from noema_node.store.config import cortex_md

SETS = Path(__file__).parent / "prompt_sets"
PROJECTS = {"this": "example.com/team/this", "other": "example.com/team/other", None: None}


def load(file, folder, vault):
    """An agent's view of a vault with the set's memories, and each prompt with the right ids."""
    data, notes = json.loads(file.read_bytes()), folder / file.stem
    shutil.copytree(vault, notes) if vault else notes.mkdir(parents=True)
    ids = {}
    with Cortex.adopt(notes) as cortex:
        for memory in data["memories"]:
            key, project = memory.pop("key"), PROJECTS[memory.pop("project")]
            ids[key] = cortex.add(**memory, project=project).id
    prompts = [(p["text"], {ids[key] for key in p["relevant"]}) for p in data["prompts"]]
    return Cortex(notes, principal=Principal.agent()), prompts


def offered(cortex, prompts):
    for text, right in prompts:
        pack = cortex.offer(text, project=PROJECTS["this"])
        yield text, right, [item["id"] for item in pack.items]


def score(answers):
    return {
        "prompts with no memory": sum(not right for _, right, _ in answers),
        "silent": mean(not got for _, right, got in answers if not right),
        "prompts with a memory": sum(bool(right) for _, right, _ in answers),
        "given it": mean(bool(right & {*got}) for _, right, got in answers if right),
        "precision": mean(i in right for _, right, got in answers for i in got),
    }


def measure(folder, options):
    columns = {}
    for file in sorted(SETS.glob("*.json")):
        cortex, prompts = load(file, folder, options.vault)
        with cortex:
            columns[file.stem] = score([*offered(cortex, prompts)])
            with cortex_md.editing(cortex.path) as settings:
                settings["search"] = {"semantic_enabled": True, "in_hooks": True}
            # The vault is never offered, and to embed it would take minutes.
            memories = [trace.id for trace in cortex.list() if trace.id[:8].isdigit()]
            vector_index.backfill(cortex._engine, memories)
            found = score([*offered(cortex, prompts)])
        columns[file.stem] |= {
            f"by meaning: {k}": v for k, v in found.items() if "prompts" not in k
        }
    return columns
