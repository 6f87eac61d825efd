"""Merge rule 2, frozen. A changed result here means that nodes of two releases would disagree."""

import random
from hashlib import sha256

import histories
import pytest
from awkward_text import FILES
from histories import merged
from hypothesis import given

from noema_node.model.merge.rule2 import diff, words


def front(*lines):
    return "---\n" + "".join(f"{line}\n" for line in lines) + "---\nbody\n"


MERGE = {
    "words far apart": (
        "one two three four five\n",
        "ONE two three four five\n",
        "one two three four FIVE\n",
        "ONE two three four FIVE\n",
    ),
    "no spaces": (
        "今天下雨了。我们在家。\n",
        "今天下雪了。我们在家。\n",
        "今天下雨了。他们在家。\n",
        "今天下雪了。他们在家。\n",
    ),
    "lines that touch": ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
    "lines at one place": ("a\nz\n", "a\nb\nc\nz\n", "a\nx\ny\nz\n", "a\nb\nc\nx\ny\nz\n"),
    "the same line twice": ("a\n", "a\nmilk\n", "a\nmilk\neggs\n", "a\nmilk\neggs\n"),
    "the same word twice": ("a cat\n", "a dog\n", "a dog\nb\n", "a dog\nb\n"),
    "a tick and a word": (
        "- [ ] buy milk\n",
        "- [x] buy milk\n",
        "- [ ] buy tea\n",
        "- [x] buy tea\n",
    ),
    "no last line break": ("a", "a\nold", "a\nnew", "a\nold\nnew"),
    "another editor's line ends": ("a\nb\n", "\ufeffa\r\nb\r\n", "a\nB\n", "\ufeffa\r\nB\r\n"),
    "a child and a sibling": ("- a\n", "- a\n- b\n", "- a\n  - c\n", "- a\n  - c\n- b\n"),
    "a section and a bullet": ("# A\n", "# A\n\n# B\n", "# A\n- a\n", "# A\n- a\n\n# B\n"),
    "two keys": (
        front("x: 1", "y: 1"),
        front("x: 2", "y: 1"),
        front("x: 1", "y: 2"),
        front("x: 2", "y: 2"),
    ),
    "tags": (
        front("tags: [a, b]"),
        front("tags: [a, b, c]"),
        front("tags: [b, d]"),
        front("tags: [b, c, d]"),
    ),
    "links": (
        front('up: ["[[a]]"]'),
        front('up: ["[[a]]", "[[b]]"]'),
        front('up: ["[[a]]", "[[c]]"]'),
        front('up: ["[[a]]", "[[b]]", "[[c]]"]'),
    ),
}
CLASH = {
    "one word": ("a red cat\n", "a blue cat\n", "a green cat\n"),
    "words that touch": ("we went to town\n", "we went to it\n", "we went it town\n"),
    "an edit in deleted text": ("a\nb c\nd\n", "a\nd\n", "a\nb x\nd\n"),
    "a line in deleted text": ("a\nb\nc\nd\n", "a\nd\n", "a\nb\nx\nc\nd\n"),
    "a line of code": tuple(
        f"```\nif {x} and ready and {y}:\n```\n" for x, y in ("ab", "xb", "ay")
    ),
    "a URL": tuple(f"https://{x}.example/one/two/three/{y}\n" for x, y in ("ab", "xb", "ay")),
    "a number": ("1,000,000,000.50\n", "2,000,000,000.50\n", "1,000,000,000.75\n"),
    "an ordered list": (front("rgb: [1, 2]"), front("rgb: [1, 2, 3]"), front("rgb: [1, 2, 4]")),
    "two rewrites": ("Old text.\n", "First idea.\nMore of it.\n", "Second plan.\nIts details.\n"),
    "a tick and another task": ("- [ ] Renew it\n", "- [x] Renew it\n", "- [ ] Pay rent\n"),
    "a child of a deleted bullet": ("- a\n- b\n- c\n", "- a\n- c\n", "- a\n- b\n  - d\n- c\n"),
    "a line in a deleted section": ("# A\n# B\n- b\n", "# A\n", "# A\n# B\n- b\n- c\n"),
    "a card moved and marked twice": (
        "# A\n- paint\n# B\n# C\n",
        "# A\n# B\n- paint @desk\n# C\n",
        "# A\n# B\n# C\n- paint today\n",
    ),
    "each deletes another copy": ("a b\nc\nd\na b\n", "c\nd\na b\n", "a b\nc\nd\n"),
    "one footnote twice": ("a\n", "a\n[^1]: A book.\n", "a\n[^1]: Some film.\n"),
    "no stamp": tuple(front(f"changed: room {number}") for number in (10, 20, 30)),
    "colours": tuple(front(f'palette: ["#{colour}"]') for colour in ("000", "f00", "0f0")),
    "text under a restriction that is lifted": (
        front("sensitivity: restricted"),
        front("sensitivity: restricted") + "A secret.\n",
        front("sensitivity: public"),
    ),
    "a move and an edit": (
        "# A\nfire the big kiln\n# B\n",
        "# A\n# B\nfire the big kiln\n",
        "# A\nfire the small kiln\n# B\n",
    ),
}


@pytest.mark.parametrize("case", MERGE)
def test_these_merge(case):
    *texts, expected = MERGE[case]
    state = merged(*texts)
    assert (state.doc.text, state.diverged) == (expected, ())


def test_a_line_that_two_of_three_writers_add_counts_once():
    state = merged("a\n", "a\nmilk\n", "a\neggs\n", "a\nmilk\n")
    assert (state.doc.text, state.diverged) == ("a\nmilk\neggs\n", ())


@pytest.mark.parametrize("case", CLASH)
@pytest.mark.parametrize("order", [1, -1])
def test_these_clash_and_nothing_of_the_older_is_mixed_in(case, order):
    base, *sides = CLASH[case]
    older, newer = sides[::order]
    state = merged(base, older, newer)
    assert state.doc.text == newer and len(state.diverged) == 1


@given(FILES, FILES, FILES)
def test_of_any_three_texts_no_new_word_is_lost_and_none_is_invented(base, older, newer):
    state = merged(base, older, newer)
    was, one, other, shown = (
        set(words.WORD.findall(t)) for t in (base, older, newer, state.doc.text)
    )
    waiting = set(words.WORD.findall(" ".join(clash.waiting for clash in state.clashes)))
    assert shown - {"\ufeff"} <= one | other or not state.doc.text.isascii()
    assert {word for word in (one | other) - was if word.isascii()} <= shown | waiting


@pytest.mark.parametrize("overlaps", [False, True])
def test_random_histories_lose_nothing_and_agree(overlaps):
    assert histories.faults(range(60), overlaps=overlaps) == {}


def test_too_many_clashes_hold_back_all_of_a_side():
    base, older, newer = ("".join(f"line {n} {w}\n\n" for n in range(400)) for w in "abc")
    state = merged(base, older + "The end.\n", newer)
    assert state.doc.text == newer and "The end." in state.clashes[-1].waiting


def test_the_diff_and_the_merge_of_random_texts_are_frozen():
    rng, digest = random.Random(2), sha256()

    def pick(choices):
        return choices[int(rng.random() * len(choices))]

    def text(lines):
        pool = ["the", "kiln", "is", "hot.", "-", "炉", "42", *(f"w{n}" for n in range(40))]
        return [" ".join(pick(pool) for _ in range(pick(range(9)))) + "\n" for _ in range(lines)]

    def edited(lines):
        edits = [lambda line: line] * 12 + [
            lambda line: "",
            lambda line: line + text(1)[0],
            lambda line: line.replace("w", "v", 1),
            lambda line: line[:-1] + " more\n",
        ]
        return "".join(pick(edits)(line) for line in lines)

    for size in [*range(1, 120), 6000]:
        base = text(size)
        texts = "".join(base), edited(base), edited(base)
        state = merged(*texts)
        found = diff.edits(*map(words.marked, texts[:2])), state.doc.text, state.clashes
        digest.update(ascii(found).encode())
    assert digest.hexdigest()[:16] == "909e136ad3ac030a"
