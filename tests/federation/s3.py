"""A real S3 server on loopback: SeaweedFS, with every listener on 127.0.0.1."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

BUCKET = "notes"


def program():
    return os.environ.get("WEED") or shutil.which("weed")


@contextmanager
def seaweed(folder):
    """Yields the variables that a node needs."""
    from obstore.store import S3Store

    with ExitStack() as stack:
        ports = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for _ in range(8)
        ]
    names = [
        f"{part}.port{grpc}"
        for part in ("master", "volume", "filer", "s3")
        for grpc in ("", ".grpc")
    ]
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "not-a-real-secret"}
    variables = keys | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports[6]}",
        "AWS_REGION": "us-east-1",
    }
    command = [program(), "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=20",
        "-s3.ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
    ]
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(
            command, cwd=folder, env=keys | {"HOME": str(folder)}, stdout=log, stderr=log
        )
    store = S3Store(
        BUCKET,
        endpoint=variables["AWS_ENDPOINT_URL"],
        access_key_id=keys["AWS_ACCESS_KEY_ID"],
        secret_access_key=keys["AWS_SECRET_ACCESS_KEY"],
        client_options={"allow_http": True},
        retry_config={"max_retries": 0},
    )
    try:
        deadline = time.monotonic() + 120
        while True:
            try:
                store.put("ready", b"")
                break
            except Exception:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((folder / "log").read_text()[-3000:]) from None
                time.sleep(0.2)
        yield variables
    finally:
        process.kill()
        process.wait()
