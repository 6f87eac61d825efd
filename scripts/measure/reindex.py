"""How long a writer waits while a running node rebuilds the index.

python scripts/measure/reindex.py [NOTES]
"""

import os
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import rig

from noema_node import Cortex


def writes(cortex, go_on):
    """The seconds that each write takes. There are up to twenty a second."""
    taken = []
    while go_on(len(taken)):
        taken.append(rig.timed(cortex.add, f"Write {time.time_ns()}", "Fires at dawn."))
        time.sleep(0.05)
    return f"{len(taken)} writes, median {statistics.median(taken):.3f} s, most {max(taken):.3f} s"


def main(folder, count):
    path = rig.make(folder / "notes")
    rig.write_notes(path / "traces", count)
    rig.noema(path, "sync")
    with rig.Node(path) as node, Cortex(path) as cortex:
        node.wait_until_caught_up()
        print("before:", writes(cortex, lambda done: done < 50))
        with closing(sqlite3.connect(path / "db/noema.db", timeout=60)) as db, db:
            # The worst case: no passage can stay as it is.
            db.execute("UPDATE passages SET body = body || ' old'")
            db.execute("UPDATE meta SET value = '5' WHERE key = 'rules'")
        start, left = time.perf_counter(), "SELECT count(*) FROM outdated"
        print("during:", writes(cortex, lambda done: not done or rig.query(path, left)))
        print(f"{count:,} notes were rebuilt in {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"HOME": scratch, "XDG_CONFIG_HOME": scratch, "XDG_DATA_HOME": scratch}
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 20_000)
