"""Who gets an answer from `noema ui`, and what odd requests get."""

import http.client
from urllib.parse import urlencode, urlsplit

import browser
import pytest
from support import noise, read, run, save

from noema_node.frontends.web.notes import with_line_endings
from noema_node.frontends.web.rendering import Renderer


def test_it_answers_only_its_own_page_and_with_its_token(a, stack):
    save(a, "film.mp4", film := noise(2_500_000))
    note = a.add("Kiln", "Fires at dawn.")
    address = urlsplit(stack.enter_context(browser.ui(a.path)))
    assert address.hostname == "127.0.0.1"

    def ask(path, form=None, **headers):
        connection = http.client.HTTPConnection(address.netloc)
        stack.callback(connection.close)
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        answer = connection.getresponse()
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        return answer.status, answer.headers, answer.read()

    _, headers, _ = ask(f"/?{address.query}")
    base, cookie = headers["Location"], headers["Set-Cookie"].partition(";")[0]
    assert ask(base, Cookie=cookie)[0] == 200
    for path, headers in [
        ("/", {}),
        ("/?token=", {}),
        ("/?token=wr%C3%B6ng", {}),
        (f"/?{address.query}", {"Host": f"rebound.invalid:{address.port}"}),
        ("/", {"Cookie": cookie}),
        (base, {}),
        (base + "revision", {"Cookie": "noema=wrong"}),
        (base + "file/film.mp4", {}),
        (base, {"Cookie": cookie, "Host": f"rebound.invalid:{address.port}"}),
        (base, {"Cookie": cookie, "Sec_Fetch_Site": "same-site"}),
    ]:
        status, said, body = ask(path, **headers)
        assert status == 403 and base not in f"{said}{body}" and b"Kiln" not in body, path

    assert ask(f"/static/..{base}")[0] in (403, 404)

    edit, form = f"{base}edit/{note.id}", {"text": "Changed.", "base": note.version}
    for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
        assert ask(edit, form, Cookie=cookie, **origin)[0] == 403
    own = {"Cookie": cookie, "Origin": f"http://{address.netloc}"}
    assert ask(edit, {"base": note.version}, **own)[0] == 400
    assert read(a, note.path) == note.text
    assert ask(edit, form, **own)[0] == 204 and a.log()[0]["actor"] == "web"

    assert ask(base + "file/film.mp4", **own)[2] == film
    assert (
        ask(base + "file/film.mp4", Range="bytes=1000000-2200000", **own)[2]
        == (film[1_000_000:2_200_001])
    )
    assert ask(base + "file/film.mp4", Range="bytes=9000000-", **own)[0] == 416
    for path, status in {
        "file/..%2Fnoema-signing.key": 404,
        f"file/{note.id}": 404,
        "nowhere": 404,
        "note/film.mp4": 200,
        "note/%00": 404,
        "edit/film.mp4": 400,
        "new": 200,
        "notes?offset=-1": 400,
        "notes?folder=../..": 400,
        "notes?q=%22(&since=soon&area=attic": 200,
        "history?after=x": 200,
        "changes?versions=zz": 404,
        "changes?since=1h": 200,
        "undo": 400,
        f"divergence/{note.id}": 400,
        "graph?hops=many": 400,
    }.items():
        assert ask(base + path, **own)[0] == status, path
    assert "is in use" in run(a, "ui", "--no-open", "--port", address.port, code=1).stderr


def test_a_tag_that_is_never_closed_hides_no_text():
    html = Renderer({}, str).body("A List<String> in a <script> tag.\n\n<font>The</font><br>end.")
    assert html == "<p>A List&lt;String&gt; in a &lt;script&gt; tag.</p>\n<p>The<br>end.</p>\n"


@pytest.mark.parametrize(
    ("original", "typed", "saved"),
    [
        ("", "a\r\nb", "a\nb"),
        ("a\r\nb\r\n", "a\nc\nb\n", "a\r\nc\r\nb\r\n"),
        ("a\nb\r\nc\rd", "new\na\nb\nc\nd", "new\na\nb\r\nc\rd"),
    ],
)
def test_a_save_keeps_the_ends_of_lines(original, typed, saved):
    assert with_line_endings(typed, original) == saved
