"""What tests of a team do: invite, and call a node over TLS as a member or a stranger."""

import http.client
import json
import ssl
from contextlib import closing

from support import data, free_port

from noema_node.model.names import sha256
from noema_node.sync.http import certificates

FEED = "/federation/v1/"


def invite(cortex, *options):
    place = (
        () if cortex._engine.settings.address else ("--host", "127.0.0.1", "--port", free_port())
    )
    token = data(cortex, "invite", *place, *options)["token"]
    cortex.sync()
    return token


def connect(port, member=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if member:
        certificates.load(context, member.path)
    return http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=30)


def ask(port, path, body=None, member=None, **headers):
    with closing(connect(port, member)) as connection:
        headers["Content-Type"] = "application/json"
        connection.request(
            "GET" if body is None else "POST", path, body and json.dumps(body), headers
        )
        response = connection.getresponse()
        return response.status, response.read().decode()


def head_of(cortex, trace_id):
    """The whole hash of a trace's one current version, which a forged event names as its parent."""
    (head,) = (event["version"] for event in cortex.events(trace_id) if event["head"])
    hashes = (sha256(e["header"].encode()) for e in cortex.sync_events(limit=1000)["events"])
    return next(hash for hash in hashes if hash.startswith(head))
