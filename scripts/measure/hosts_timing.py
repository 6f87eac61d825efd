"""The median time of a hook as a whole process, with 1,000 notes and a transcript of 500 MB."""

import json
import os
import statistics
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import rig

from noema_node import Cortex


def write_transcript(path):
    with path.open("w") as file:
        for turn in count():
            for role, text in (("user", f"Why is export {turn} slow?"), ("assistant", "It joins.")):
                message = {"role": role, "content": [{"type": "text", "text": f"{text} " * 40}]}
                record = {"type": role, "uuid": f"{role}{turn}", "sessionId": "s"}
                print(json.dumps(record | {"message": message}), file=file)
            if file.tell() > 500_000_000:
                return


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HOME"], root, transcript = folder, Path(folder, "cortex"), Path(folder, "chat")
        with Cortex.init(root, "timing") as cortex:
            rig.write_notes(root / "traces", 1000)
            cortex.sync()
        write_transcript(transcript)
        message = {"cwd": folder, "prompt": "Why is it slow?", "transcript_path": str(transcript)}

        def hook(event, session):
            command = [*rig.NOEMA, "hook", event, "--cortex", root, "--agent", "claude-code"]
            sent = json.dumps(message | {"session_id": str(session)})
            ran = subprocess.run(command, input=sent, text=True, capture_output=True)
            assert not ran.stderr, ran.stderr

        for event in ("stop", "session-start", "user-prompt-submit"):
            seconds = statistics.median(rig.timed(hook, event, session) for session in range(9))
            print(f"{event}: {seconds:.2f} s")
        assert any(root.glob("traces/*handoff*"))


if __name__ == "__main__":
    main()
