"""Write to a team of five real nodes while they are killed, cut off and restored. Count the loss.

Progress goes to stderr, and the report to stdout. The seed fixes the order of faults and each
user's dice; how they interleave is up to the machine.
"""

import argparse
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import chaos_check
import chaos_team
from chaos_user import Ledger, User

NODES = 5
START = time.monotonic()


def tell(news):
    print(f"{time.monotonic() - START:6.0f} s  {news}", file=sys.stderr, flush=True)


def kill(machine, rng):
    if rng.random() < 0.5:
        machine.node.kill()
        machine.node.start()
        return True
    # A writer that was killed is only replaced at its next call.
    is_alive = machine.writer.poll() is None
    machine.writer.kill()
    return is_alive


def disturb(machines, rng, faults):
    """Mend or cut links, and change which files one machine leaves out."""
    for machine in machines:
        machine.proxy.is_cut &= rng.random() < 0.5
    if rng.random() < 0.35:
        # Any two links split a ring.
        for machine in rng.sample(machines, rng.choice([2, 3])):
            machine.proxy.cut()
        faults["partitions"] += 1
    if rng.random() < 0.4:
        with (machine := rng.choice(machines)).turn():
            machine.exclude(*rng.choice([(), (), ("*.bin",), ("pic-n1*", "file-n2*")]))
        faults["rule_changes"] += 1


def go_back(machines, step, options, faults):
    """Backups and restores take turns at even distances, and writes follow the last of them."""
    turns = 2 * options.restores
    for turn in range(*(min(turns, (turns + 1) * n // options.kills) for n in (step - 1, step))):
        number = turn // 2
        machine = machines[number % NODES]
        if turn % 2:
            machine.restore(machines[number % NODES - 1])
            faults["restores"] += 1
            tell(f"restored {machine.name}")
        else:
            machine.back_up(as_copy=(number + options.seed) % 2)
            tell(f"backed up {machine.name}")


def write_through_faults(machines, ledger, team, options):
    rng, faults = random.Random(options.seed), Counter(kills=0, partitions=0, restores=0)
    with ThreadPoolExecutor(NODES + 1) as pool:
        users = [pool.submit(User(m, ledger, options.seed).play) for m in machines]
        try:
            for step in range(1, options.kills + 1):
                # The users may run ahead, so that each fault finds them at work.
                ledger.allow(options.writes * min(options.kills, step + 1) // options.kills)
                if not ledger.wait_for(options.writes * (step - 0.75) / options.kills):
                    break
                admin = team.choose_admin()
                acting = pool.submit(team.act, admin, options.visitors * step / options.kills)
                # Not a wait for anything: the kill should find the admin at any point of its turn.
                time.sleep(rng.random() * 0.1)
                victim = admin if rng.random() < 0.2 else rng.choice(machines)
                while not kill(victim, rng):
                    victim = rng.choice(machines)
                faults["kills"] += 1
                acting.result()
                disturb(machines, rng, faults)
                go_back(machines, step, options, faults)
                if step % 5 == 0:
                    tell(f"{len(ledger.acknowledged):,} writes, {json.dumps(faults)}")
            ledger.wait_for(options.writes)
        finally:
            ledger.end()
    for user in users:
        user.result()
    return faults


def mend(machines):
    """End every fault. Returns the private files that had leaked."""
    leaked = []
    for machine in machines:
        machine.proxy.is_cut = False
        machine.exclude()
        leaked += chaos_check.take_private_files(machine.path)
    return leaked


def run(folder, options):
    with ExitStack() as stack:
        machines, ledger = [], Ledger()
        for machine in chaos_team.found(folder, NODES):
            stack.callback(machine.stop)
            machines.append(machine)
        for number, machine in enumerate(machines):
            machine.dial("next", machines[number - 1].proxy.port)
        team = chaos_team.Team(machines, ledger, options.seed)
        faults = write_through_faults(machines, ledger, team, options)
        tell("waiting for the nodes to agree")
        leaked, paths = mend(machines), [machine.path for machine in machines]
        chaos_check.wait_for_agreement(paths)
        tell("a newcomer fetches everything")
        paths.append(chaos_team.join(machines[0], folder / "newcomer"))
        chaos_check.wait_for_agreement(paths)
        tell("checking")
        wrong, counts = chaos_check.examine(paths, ledger.acknowledged, team)
    wrong["leaked"] += leaked
    wrong["tracebacks"] = sum(log.read_text().count("Traceback") for log in folder.glob("*.log"))
    verdict = {"agree": not wrong["differing"], "verified": not wrong["findings"]}
    report = {"acknowledged": len(ledger.acknowledged), **wrong, **verdict, **faults, **counts}
    return report, not any(wrong.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writes", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--restores", type=int, help="default: one for 10 kills, and at most 10")
    parser.add_argument("--visitors", type=int, help="default: one for 5 kills, and at most 25")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.kills = max(1, options.kills)
    # A backup checks the whole log, and each visitor adds a stream to every later vector clock.
    if options.restores is None:
        options.restores = min(options.kills // 10, 10)
    if options.visitors is None:
        options.visitors = min(options.kills // 5, 25)
    folder = Path(tempfile.mkdtemp(prefix="noema-chaos-"))
    os.environ |= dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(folder))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    tell(f"the cortexes and their logs are in {folder}")
    report, has_passed = run(folder, options)
    used = os.times()
    times = {"seconds": round(time.monotonic() - START), "cpu_seconds": round(sum(used[:4]))}
    print(json.dumps(report | times))
    if not has_passed:
        return f"The run failed. Its cortexes and logs are kept in {folder}."
    return shutil.rmtree(folder)


if __name__ == "__main__":
    sys.exit(main())
