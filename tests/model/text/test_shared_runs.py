"""What two versions share is left out of deltas and scans, and nothing else is."""

import random

import pytest
import zstandard

from noema_node.model.log import deltas
from noema_node.model.text import shared_runs


def log_lines(rng, count):
    return [f"12:{n % 60:02} INFO request {rng.randrange(999)} served\n" for n in range(count)]


def edited(rng, text):
    for _ in range(rng.randrange(6)):
        start = rng.choice([0, len(text), rng.randint(0, len(text))])
        start, end = sorted([start, max(0, start + rng.choice([-50, -1, 0, 1, 50, 3000]))])
        copied = text[(source := rng.randint(0, len(text))) : source + 2000]
        text = text[:start] + rng.choice(["", "\n", "x", "new line\n", copied]) + text[end:]
    return text


def test_random_edits_survive_a_delta_and_lie_within_the_changed_lines():
    rng = random.Random(1)
    for _ in range(300):
        old = "".join(rng.choice([log_lines(rng, 600), ["same\n"] * 3000]))
        new = edited(rng, old)
        assert deltas.apply(old.encode(), deltas.make(old.encode(), new.encode())) == new.encode()
        spans = [*shared_runs.changed_lines(old, new)]
        edges = [0, *(edge for span in spans for edge in span), len(new)]
        assert edges == sorted(edges)
        assert all(new[edge - 1] == "\n" for edge in edges if 0 < edge < len(new))
        skipped = "".join(new[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
        assert {*skipped.splitlines(True)} <= {*old.splitlines(True)}


def test_a_few_lines_cost_little_in_a_text_that_repeats_itself():
    lines = log_lines(random.Random(2), 30_000)
    old = "".join(lines)
    for place in (0, 9000, 21_000, 30_003):
        lines.insert(place, "A new line.\n")
    assert len(deltas.make(old.encode(), "".join(lines).encode())) < 150
    assert sum(end - start for start, end in shared_runs.changed_lines(old, "".join(lines))) < 400


@pytest.mark.parametrize(
    "runs", [[(0, 0, 101)], [(50, 0, 10), (55, 10, 10)], [(0, 4, 10)], [(0, 0, 10), (20, 5, 10)]]
)
def test_a_delta_whose_runs_do_not_fit_is_refused(runs):
    listed = b"".join(number.to_bytes(4) for run in runs for number in run)
    delta = b"R" + bytes([len(runs)]) + listed + zstandard.compress(b"new")
    for bad in (delta, delta[:5], b"R"):
        with pytest.raises(zstandard.ZstdError):
            deltas.apply(bytes(100), bad)
