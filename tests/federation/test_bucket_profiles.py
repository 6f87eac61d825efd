"""AWS profiles and KMS keys, against a loopback server that records what each request carries."""

import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from support import data, read, run, save, until

from noema_node import Cortex
from noema_node.model.names import sha256
from noema_node.model.team import bucket_encryption
from noema_node.store.config import cortex_md
from noema_node.sync.bucket import bucket_joining
from noema_node.sync.bucket.bucket_sync import BucketSync
from noema_node.sync.team.invitations import Token

URL = "s3://notes/team"
KEY = "arn:aws:kms:eu-west-1:111122223333:key/kiln"
TIME = "2026-01-01T00:00:00Z"


class Handler(BaseHTTPRequestHandler):
    """As much of S3 as a node uses."""

    def answer(self):
        server, url = self.server, urlsplit(self.path)
        name, query = url.path.removeprefix("/notes/"), parse_qs(url.query)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed = re.search(r"Credential=(\w+)/\d+/([\w-]+)/", self.headers.get("Authorization", ""))
        server.signers.append(signed and signed.groups())
        if not signed or signed[1] in server.withdrawn:
            return self.send(403, b"<Error><Code>InvalidAccessKeyId</Code></Error>")
        if self.command == "PUT":
            server.objects[name] = body
            server.puts.append((name, self.headers))
            return self.send(200, body)
        if self.command == "POST":
            name = re.search("<Key>(.*?)</Key>", body.decode())[1]
            server.objects.pop(name, None)
            deleted = f"<DeleteResult><Deleted><Key>{name}</Key></Deleted></DeleteResult>"
            return self.send(200, deleted.encode())
        if "list-type" in query:
            listed = "".join(
                f"<Contents><Key>{key}</Key><Size>{len(value)}</Size><ETag>{sha256(value)}</ETag>"
                f"<LastModified>{TIME}</LastModified></Contents>"
                for key, value in [*server.objects.items()]
                if key.rpartition("/")[0] + "/" == query["prefix"][0]
            )
            return self.send(200, f"<ListBucketResult>{listed}</ListBucketResult>".encode())
        return self.send(200 if name in server.objects else 404, server.objects.get(name, b""))

    do_GET = do_HEAD = do_PUT = do_POST = answer

    def send(self, status, body):
        self.send_response(status)
        self.send_header("ETag", sha256(body))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@pytest.fixture
def store(stack, monkeypatch):
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    server.objects, server.puts, server.signers, server.withdrawn = {}, [], [], set()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    stack.callback(server.shutdown)
    # A question to the metadata service would come here too, and show as an unsigned request.
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.url)
    return server


@pytest.fixture
def profile(home, store):
    """Write a profile, whose key id is its name in capitals."""
    profiles = {}

    def write(name, **settings):
        keys = {"aws_access_key_id": name.upper(), "aws_secret_access_key": "hush-hush"}
        profiles[name] = keys | {"region": "eu-west-1", "endpoint_url": store.url} | settings
        (home / ".aws").mkdir(exist_ok=True)
        (home / ".aws" / "config").write_text(
            "".join(
                f"[profile {name}]\n" + "".join(f"{k} = {v}\n" for k, v in values.items() if v)
                for name, values in profiles.items()
            )
        )

    return write


NO_KEYS = {"aws_access_key_id": "", "aws_secret_access_key": ""}
KEYS = {"AWS_ACCESS_KEY_ID": "VARIABLE", "AWS_SECRET_ACCESS_KEY": "hush-hush"}


def add_bucket(cortex, *options, code=0):
    return run(cortex, "federation", "add-bucket", "store", URL, *options, code=code).stderr


def test_every_request_uses_the_profile_and_every_upload_the_key(a, store, profile):
    profile("default"), profile("work")
    add_bucket(a, "--profile", "work", "--kms-key", KEY)
    first = a.add("Log", "one")
    a.update(first.id, body="two")
    save(a, "p.png", "picture")
    run(a, "federation", "sync")
    data(a, "invite", "--bucket", "store")
    assert data(a, "offload")["versions"] == 1
    assert data(a, "get", first.id, "--version", first.version)["text"] == first.text

    assert set(store.signers) == {("WORK", "eu-west-1")}
    kinds = {re.search("blocks|events|grant|invitation", name)[0] for name, _ in store.puts}
    assert len(kinds) == 4
    for _, headers in store.puts:
        assert headers["x-amz-server-side-encryption"] == "aws:kms"
        assert headers["x-amz-server-side-encryption-aws-kms-key-id"] == KEY
    assert "hush" not in (a.path / "cortex.md").read_text()


def test_a_newcomer_gets_the_key_and_keeps_its_own_profile(a, store, profile, join, monkeypatch):
    profile("inviters"), profile("mine", region="us-west-2")
    a.add_bucket("store", URL, profile="inviters", kms_key=KEY)
    save(a, "p.png", "picture")
    run(a, "federation", "sync")
    token = a.invite(bucket="store")["token"]
    name, key = bucket_joining._waiting(Token.read(token))
    handed_over = str([bucket_encryption.unseal([key], store.objects[f"team/{name}"])])
    assert KEY in handed_over and not re.search("(?i)inviters|hush-hush", handed_over)
    assert KEY not in str(Token.read(token)) + str(store.objects)

    store.signers.clear(), store.puts.clear()
    with monkeypatch.context() as patch:
        patch.setenv("AWS_PROFILE", "mine")
        b = join(token, "b")
    b.add("Kiln")
    run(b, "federation", "sync")
    (peer,) = cortex_md.read(b.path).peers
    assert (peer.profile, peer.kms_key, read(b, "p.png")) == ("mine", KEY, "picture")
    assert set(store.signers) == {("MINE", "us-west-2")}
    assert {h["x-amz-server-side-encryption-aws-kms-key-id"] for _, h in store.puts} == {KEY}


@pytest.mark.parametrize(
    ("options", "variables", "signer"),
    [
        ([], {}, ("DEFAULT", "eu-west-1")),
        ([], {"AWS_PROFILE": ""}, ("DEFAULT", "eu-west-1")),
        ([], {"AWS_PROFILE": "other"}, ("OTHER", "eu-north-1")),
        ([], {"AWS_PROFILE": "other", "AWS_REGION": "sa-east-1"}, ("OTHER", "sa-east-1")),
        ([], KEYS | {"AWS_PROFILE": "other"}, ("VARIABLE", "us-east-1")),
        (["--profile", "work"], KEYS | {"AWS_PROFILE": "other"}, ("WORK", "eu-west-1")),
    ],
)
def test_which_credentials_win(a, store, profile, monkeypatch, options, variables, signer):
    profile("default"), profile("work"), profile("other", region="eu-north-1")
    if "AWS_ACCESS_KEY_ID" in variables:
        monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    add_bucket(a, *options)
    run(a, "federation", "sync")
    assert set(store.signers) == {signer}
    assert {headers["x-amz-server-side-encryption"] for _, headers in store.puts} == {None}


def test_a_program_can_supply_temporary_credentials(a, store, profile, home):
    answer = {"Version": 1, "AccessKeyId": "BRIEF", "SecretAccessKey": "s", "SessionToken": "t"}
    (home / "keys.py").write_text(f"print({json.dumps(answer)!r})")
    profile("work", **NO_KEYS, credential_process=f'"{sys.executable}" keys.py')
    add_bucket(a, "--profile", "work")
    run(a, "federation", "sync")
    assert set(store.signers) == {("BRIEF", "eu-west-1")}
    assert {headers["x-amz-security-token"] for _, headers in store.puts} == {"t"}


def test_replaced_keys_are_picked_up_without_a_restart(a, store, profile):
    profile("work")
    a.add_bucket("store", URL, profile="work")
    kept = BucketSync(a._engine, *cortex_md.read(a.path).peers)
    assert kept.sync()["error"] is None
    store.withdrawn.add("WORK")
    profile("work", aws_access_key_id="NEW")
    assert "403 Forbidden" in kept.sync()["error"]
    assert kept.sync()["error"] is None


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ({}, ["--profile", "wrok"], "the AWS profile 'wrok' does not exist"),
        (NO_KEYS, [], "needs credentials"),
        (NO_KEYS | {"defaults_mode": "auto"}, [], "needs credentials"),
        ({"aws_secret_access_key": ""}, [], "aws_secret_access_key"),
        (NO_KEYS | {"credential_process": "./absent"}, [], "'default' cannot be used"),
        ({"endpoint_url": "127.0.0.1:1"}, [], "`endpoint_url` in the AWS profile 'default' must"),
        ({"region": "no where"}, [], "no where"),
        ({"role_arn": "role", "mfa_serial": "phone"}, [], "MFA code"),
        ({}, ["--kms-key", "two\nlines"], "not a KMS key"),
    ],
)
def test_a_bad_setting_is_named_and_nothing_is_asked(a, store, profile, settings, options, cause):
    profile("default", **settings)
    before = (a.path / "cortex.md").read_text()
    said = add_bucket(a, *options, code=1)
    assert cause in said and "hush" not in said
    assert store.signers == [] and (a.path / "cortex.md").read_text() == before


@pytest.mark.parametrize("endpoint", ["127.0.0.1:1", "localhost", ""])
def test_an_endpoint_with_no_scheme_is_named(a, monkeypatch, endpoint):
    for name, value in (KEYS | {"AWS_ENDPOINT_URL": endpoint}).items():
        monkeypatch.setenv(name, value)
    assert "AWS_ENDPOINT_URL must start with https://" in add_bucket(a, code=1)


def test_a_missing_profile_does_not_spend_the_token(a, profile, tmp_path, monkeypatch):
    profile("work")
    a.add_bucket("store", URL, profile="work")
    token = a.invite(bucket="store")["token"]
    monkeypatch.setenv("AWS_PROFILE", "wrok")
    assert "'wrok' does not exist" in run(None, "join", token, "--name", "b", code=1).stderr
    monkeypatch.setenv("AWS_PROFILE", "work")
    Cortex.join(token, tmp_path / "b", "b").close()


def test_a_folder_takes_no_profile(a, tmp_path):
    folder = tmp_path / "bucket"
    said = run(a, "federation", "add-bucket", "f", folder.as_uri(), "--profile", "work", code=1)
    assert "not for a folder" in said.stderr and not folder.exists()


@pytest.mark.parametrize("first", ["has no credentials", "is refused"])
def test_the_process_that_can_reach_the_bucket_syncs(a, store, serve, up, monkeypatch, first):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    with monkeypatch.context() as patch:
        for name, value in KEYS.items():
            patch.setenv(name, value)
        add_bucket(a)
    store.withdrawn.add("OLD")
    hosted = serve(a, env=KEYS | {"AWS_ACCESS_KEY_ID": "OLD"} if first == "is refused" else {})
    until(lambda: ("403" if first == "is refused" else "needs credentials") in hosted.log)

    up(a, env=KEYS)
    a.add("Kiln"), save(a, "p.png", "picture")
    until(lambda: any(name.endswith(".events") for name in [*store.objects]))
    until(lambda: any("/blocks/" in name for name in [*store.objects]))
    until(lambda: not data(a, "federation", "status")[0]["last_error"])
    assert None not in store.signers
