-- Format 2: the events of traces in the order of time, for `log`, `undo` and `restore`.

-- `n` is the event's. Times are in milliseconds since 1970. `arrived` is 0 where it is not known.
-- `time` is the event's own, but never later than its arrival, since its author's clock may be fast.
CREATE TABLE changes (
    n INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    arrived INTEGER NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    moved INTEGER NOT NULL
);

INSERT INTO changes
SELECT
    n,
    CAST(round(86400000 * (
        min(coalesce(julianday(json_extract(header, '$.timestamp')), 2440587.5), julianday('now'))
        - 2440587.5
    )) AS INTEGER),
    0,
    coalesce(json_extract(header, '$.change'), json_extract(header, '$.action'), ''),
    substr(coalesce(json_extract(header, '$.actor'), ''), 1, 100),
    json_type(header, '$.moved') IS 'true'
FROM events WHERE trace_id != '' AND json_valid(header);

CREATE INDEX changes_by_time ON changes (time);
CREATE INDEX changes_moved ON changes (n) WHERE moved;
