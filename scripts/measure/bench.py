"""Measure Noema with its default settings. docs/benchmarks.md gives the methods."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import agents
import buckets
import history
import idling
import large
import long_history
import long_notes
import merges
import mesh
import prompts
import recall_quality
import starting
import syncing
import vaults
import waits
import web_pages
import wire

PARTS = {
    "sync": syncing.beside_syncthing,
    "vault": vaults.beside_syncthing,
    "wire": wire.measure,
    "index": syncing.first_indexes,
    "scale": syncing.scale,
    "million": long_history.measure,
    "appends": syncing.appends,
    "long": long_notes.measure,
    "merge": merges.measure,
    "mesh": mesh.measure,
    "ring": syncing.ring,
    "bucket": buckets.through_s3,
    "segments": buckets.long_note,
    "agents": agents.beside_basic_memory,
    "start": starting.measure,
    "idle": idling.beside_syncthing,
    "recall": agents.recall_at_scale,
    "hybrid": agents.hybrid_at_scale,
    "evidence": recall_quality.evidence,
    "languages": recall_quality.languages,
    "prompts": prompts.measure,
    "history": history.measure,
    "waits": waits.measure,
    "tui": large.tui,
    "web": web_pages.measure,
    "transcript": large.transcript,
}


def print_table(name, columns):
    print(f"\n{name:28}" + "".join(f"{heading:>20}" for heading in columns))
    for key in dict.fromkeys(key for column in columns.values() for key in column):
        cells = (f"{c[key]:20,.3f}" if key in c else " " * 20 for c in columns.values())
        print(f"{key:28}" + "".join(cells), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. The default is all.")
    parser.add_argument("--syncthing", metavar="PATH", help="The program to compare sync with.")
    parser.add_argument("--basic-memory", metavar="PATH", help="The program to compare tools with.")
    parser.add_argument("--data", metavar="DIR", help="A folder with the four sets for recall.")
    parser.add_argument("--ablate", action="store_true", help="Also recall without each signal.")
    parser.add_argument("--semantic", action="store_true", help="Also recall with the models.")
    parser.add_argument("--vault", metavar="DIR", help="Notes to put beside the hook's memories.")
    parser.add_argument("--merges", metavar="FILE", help="Real conflicts, as JSON in xz.")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part named {unknown.pop()}")
    os.environ.setdefault("FASTEMBED_CACHE_PATH", str(Path(sys.prefix, "models")))
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory(prefix="noema-bench-") as folder:
            os.environ |= {"HOME": folder, "XDG_CONFIG_HOME": folder}
            print_table(name, PARTS[name](Path(folder, name), options))


if __name__ == "__main__":
    main()
