import json
import subprocess
import sys
from pathlib import Path

import pytest

CHAOS = Path(__file__).parents[2] / "scripts/measure/chaos.py"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a save that races a write")
def test_a_short_chaos_run_loses_nothing():
    command = [sys.executable, CHAOS, "--writes", "400", "--kills", "15"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert report["acknowledged"] >= 400 and report["restores"] == 1
    assert report["attachment_versions"] > 5 and report["rule_changes"]
    assert report["divergences"] + report["word_merges"] > 0
    assert report["team_events"]["promote"] and report["team_events"]["admit"] > 4
    assert (report["lost"], report["leaked"], report["agree"]) == ([], [], True)
