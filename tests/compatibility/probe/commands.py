"""Run every command that has `--json`, and see how the program exits."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

from .rig import NOEMA, set_up, transcript

WORKER = """
import json, sys
for event in map(json.loads, sys.stdin):
    open("events.jsonl", "a").write(json.dumps(event) + "\\n")
print(json.dumps({"title": "Digest"}))
print("noise")
"""


def with_models(rig, cortex):
    model = {"llm_enabled": True, "local_llm_endpoint": f"{rig.model}/v1", "model_name": "scripted"}
    search = {"embedding_endpoint": f"{rig.model}/v1", "embedding_model": "scripted"}
    set_up(cortex, {"consolidation": model, "search": search})


def traces(rig):
    run, (first, middle, last), (cup, jug) = rig.furnished("main")
    for command in ("status", "sync", "list", "browse"):
        run(command)
    run("browse", run("browse")[0]["entity"], variant=" ENTITY")
    run("search", "kiln")
    run("neighbors", middle)
    for command in ("get", "lineage"):
        run(command, middle)
    run("recall", "kiln")
    run("recall", "kiln", "--history", "--explain", variant=" --explain")
    run("recall", "kiln", "--budget", 1)
    run("add", "--title", "Firing", "--type", "skill", "--body", "Heat slowly.")
    run("card", "workspace")
    run("export", "markdown")
    run("export", "json", variant=" json")
    run("export", "agents-md", "--into", "AGENTS.md", variant=" --into")
    run("resolve", cup, "--keep-both")
    run("resolve", jug, "--accept", "main")
    run("events")

    version = run("get", middle)["version"]
    run("update", middle, "--title", "Kiln 2")
    run("append", middle, "--content", "More.")
    run("diff", middle)
    run("restore", middle, "--version", version)
    for command in ("edit", "lock", "unlock", "archive", "unarchive", "remove", "recover"):
        run(command, middle)
    for command in ("promote", "demote"):
        run("memory", command, middle)
    run("memory", "stats")
    for _ in range(2):
        run("add", "--title", "Slip", "--body", "Thin the slip with water until it pours freely.")

    pending = "--pending", "--tag", "kiln", "--derived-from", first, "--supersedes", first
    waiting = [run("add", "--title", f"Idea {n}", *pending)["id"] for n in range(3)]
    run("review", "list")
    run("review", "edit", waiting[0], "--body", "Try salt.")
    run("review", "accept", waiting[0])
    run("review", "reject", waiting[1])
    run("review", "merge", waiting[2], "--into", last)

    run("federation", "sync", "shared")
    run("offload")
    run("offload", "--undo", variant=" --undo")
    run("purge")
    run("forget", first, "--yes")
    run("federation", "status")
    for command in ("resume-peer", "reset-peer", "remove-peer"):
        run("federation", command, "failing")


def curation(rig):
    run = rig.cortex("main")
    with_models(rig, "main")
    set_up("main", {"workers": [{"name": "digest", "command": [sys.executable, "-c", WORKER]}]})
    ids = [run("add", "--title", word, "--tag", "kiln")["id"] for word in ("A", "B", "C", "D")]
    run("worker", "digest", "--once")
    for line in Path("main/events.jsonl").read_text().splitlines():
        rig.saw("worker input", json.loads(line))
    for _ in range(3):
        run("get", ids[0])
    run("consolidate", "--dry-run", variant=" --dry-run")
    run("consolidate", "--undo", run("consolidate")["run"], variant=" --undo")

    run("import", "transcript", transcript())
    observation = run("import", "transcript", "talk.jsonl", "--apply")["traces"][0]["id"]
    run("claims", observation)
    run("worker", "scout", "--once")
    run("evidence", observation)
    Path("talk.jsonl").unlink()
    run("evidence", observation)
    run("embeddings", "backfill", "--enable")
    run("embeddings", "status")
    run("similar", ids[0])


def upkeep(rig):
    run = rig.cortex("main")
    trace = run("add", "--title", "Kiln")
    run("use", "main")
    run("cortex", "list")
    run("verify")
    run("backup", "backup.tar")
    run("restore-backup", "backup.tar", "--path", "restored")
    Path("main", trace["path"]).write_bytes(b"\xff\xfe not UTF-8")
    run("verify", code=1)
    run("restore", trace["id"])
    damage("main")
    run("verify", "--repair")
    run("connect", "cursor")
    run("connect", "cursor", "--remove")
    for command in ("print", "install", "remove"):
        run("service", command, "--manager", "systemd")


def damage(cortex):
    for database in Path(cortex, "db").glob("*.db"):
        database.write_bytes(b"damaged" * 1000)


def exits(rig):
    """Through the installed program, since `main` has a say in how it ends."""
    rig.cortex("main")
    program = [str(Path(sysconfig.get_path("scripts"), "noema"))]
    cases = {
        "success": [*program, "list"],
        "success as a module": [*NOEMA, "list"],
        "refusal": [*program, "get", "missing", "--json"],
        "bad usage": [*program, "add", "--json"],
        "unknown command": [*program, "no-such-command"],
        "hook that fails": [*program, "hook", "session-start", "--no-such-flag"],
    }
    for name, command in cases.items():
        result = subprocess.run(command, input=b"", capture_output=True, timeout=60)
        rig.note(f"exit {name}", code=result.returncode)
        if result.returncode:
            rig.note(f"exit {name}", stdout=bool(result.stdout), stderr=bool(result.stderr))


SCENARIOS = (traces, curation, upkeep, exits)
