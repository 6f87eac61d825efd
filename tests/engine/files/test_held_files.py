"""Files that cannot be traces, because of their encoding or size."""

import pytest
from support import read, reasons, save

from noema_node import NoemaError


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_other_encodings_are_held(a, encoding):
    content = "Café à midi".encode(encoding)
    file = save(a, "k.md", content)
    assert "traces/k.md: it is not UTF-8" in reasons(a, "held")
    assert a.list() == [] and file.read_bytes() == content
    save(a, "k.md", "Café")
    assert reasons(a, "held") == "" and len(a.list()) == 1


def test_a_trace_over_the_limit_is_refused_or_held(a):
    with pytest.raises(NoemaError, match="4 MiB"):
        a.add("Big", "x" * (4 << 20))
    save(a, "big.md", "x" * ((4 << 20) + 1))
    assert "4 MiB" in reasons(a, "held")
    assert len(read(a, "big.md")) > 4 << 20 and a.events() == []
