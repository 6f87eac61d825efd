"""Run by the release's Python: call its API and its routes for a test, by lines of JSON."""

import asyncio
import dataclasses
import json
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

from noema_node.federation import joining, membership
from noema_node.federation.endpoint import Endpoint

from noema_node import Cortex, NoemaError


def say(message):
    print(json.dumps(message, default=lambda v: {"dataclass": dataclasses.asdict(v)}), flush=True)


async def ask_the_inviter(token, request):
    say({"result": request})
    return json.loads(sys.stdin.readline())


async def route(path, name, arguments):
    with closing(Endpoint(path)) as endpoint:
        endpoint.name = "release"
        return await getattr(endpoint, name)(*arguments)


def call(kind, path, name, arguments, options):
    if kind == "route":
        return asyncio.run(route(path, name, arguments))
    if name == "join":
        with mock.patch.object(joining, "_ask", ask_the_inviter):
            asyncio.run(joining.join(joining.Token(*arguments[0][:5]), path, path.name))
        return None
    with Cortex.init(path, path.name) if name == "init" else Cortex(path) as cortex:
        cortex._core.grace = 0.001
        if name == "members":
            return membership.listing(cortex._core)
        return cortex.id if name in ("init", "id") else getattr(cortex, name)(*arguments, **options)


for line in sys.stdin:
    kind, path, *rest = json.loads(line)
    try:
        say({"result": call(kind, Path(path), *rest)})
    except NoemaError as error:
        say({"error": str(error)})
