"""Print, as JSON, the public surface of the Noema that this interpreter has installed.

    .venv/releases/18ed750/bin/python tests/compatibility/surface.py

That is how `surface-18ed750.json` is made. Each line is a path and the facts that a program may
rely on there; `probe/compare.py` says which changes to them are allowed.

It uses public means only, works in a temporary home folder and reaches nothing but its own servers
on loopback. It needs the `bucket` extra, numpy and a POSIX shell.
"""

import json
import sys
import traceback

from probe import commands, declared, library, served
from probe.rig import Rig


def spell(surface):
    lines = (
        f"{json.dumps(path)}: {json.dumps(facts, sort_keys=True, separators=(',', ':'))}"
        for path, facts in sorted(surface.items())
    )
    return "{\n" + ",\n".join(lines) + "\n}"


def main():
    failed = False
    with Rig() as rig:
        surface = declared.python() | declared.command_line()
        for scenario in (*commands.SCENARIOS, library.methods, *served.SCENARIOS):
            # A break may end one scenario. The others still have something to say.
            try:
                with rig.scenario(scenario.__name__):
                    scenario(rig)
            except Exception:
                traceback.print_exc()
                failed = True
        print(spell(surface | rig.surface()))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
