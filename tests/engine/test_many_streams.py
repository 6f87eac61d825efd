"""An event stays small however many machines have written, and still shows what it followed."""

from support import Forger, agree, clock_off, read, save

from noema_node.model import clock

HOUR = 3_600_000


def crowd(cortex, name, count, **fields):
    """Each of so many new streams logs one event."""
    writers = [Forger(f"{name}{number}") for number in range(count)]
    events = [writer.event(writer.stream[:-7].lower(), **fields) for writer in writers]
    assert writers[0].send(cortex, *events).stored == count
    return writers


def test_a_header_stays_small_among_hundreds_of_streams(a):
    few = crowd(a, "FEW", 16)
    trace = a.add("Kiln")
    assert len(stated := a.events(trace.id)[0]["vclock"]) == 17 and stated[few[0].stream] == 1
    crowd(a, "MANY", 300)
    few[0].send(a, few[0].event("again"))
    a.append(trace.id, "More.")
    stated, whole = a.events(trace.id)[0]["vclock"], a.identity()["vclock"]
    assert len(whole) == 317 and len(stated) == 17 and stated.items() <= whole.items()
    assert stated[few[0].stream] == 2
    have = {stream: seq - stream.startswith(a.id) for stream, seq in whole.items()}
    (event,) = a.sync_events(have=have)["events"]
    assert len(event["header"]) < 1200


def test_a_slow_clock_is_still_found_out_among_many_streams(a, b):
    with clock_off(-9 * HOUR):
        save(a, "k.md", "Good.\n")
        agree(a, b)
    a.add("Later")
    agree(a, b)
    with clock_off(-5 * HOUR):
        # These arrive after the proof, and are dated before it.
        crowd(b, "OLD", 40)
        b.append("k.md", "Bad.")
    agree(a, b)
    a.restore_as_of("1h")
    assert read(a, "k.md") == "Good.\n"


def test_a_change_is_later_if_it_names_only_a_change_that_was_found_to_be_later(a):
    with clock_off(-9 * HOUR):
        a.add("Earlier")
    a.add("Later")
    slow, slower, unrelated = Forger("SLOW"), Forger("SLOWER"), Forger("UNRELATED")
    then = clock.to_iso(clock.now_ms() - 5 * HOUR, "milliseconds")
    slow.send(
        a,
        slow.event("first", timestamp=then, vclock=a.identity()["vclock"]),
        slower.event("second", timestamp=then, vclock={slow.stream: 1}),
        unrelated.event("stays", timestamp=then, vclock={}),
    )
    a.restore_as_of("1h")
    assert {trace.title for trace in a.list()} == {"Earlier", "stays"}
