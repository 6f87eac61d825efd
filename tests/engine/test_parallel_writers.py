"""Several processes that write to one cortex."""

import subprocess
import sys


def test_four_processes_append_without_losing_a_line(a):
    trace = a.add("Log")
    script = (
        "import sys; from noema_node import Cortex; c = Cortex(sys.argv[1])\n"
        "for n in range(25): c.append(sys.argv[2], f'{sys.argv[3]}-{n}')"
    )
    command = [sys.executable, "-c", script, a.path, trace.id]
    workers = [subprocess.Popen([*command, name]) for name in "wxyz"]
    assert [worker.wait(120) for worker in workers] == [0] * 4
    expected = [f"{name}-{n}" for name in "wxyz" for n in range(25)]
    assert sorted(a.get(trace.id).body.split()) == sorted(expected)
