-- Format 2: teams that deny by default, admins, and members' addresses.

ALTER TABLE members ADD COLUMN admin INTEGER NOT NULL DEFAULT 0;

-- Where each member has said that it listens. `card` is JSON, with that member's signature.
CREATE TABLE addresses (
    member TEXT PRIMARY KEY,
    time INTEGER NOT NULL,
    card TEXT NOT NULL
) WITHOUT ROWID;

-- What outsiders wrote stays, if it arrived before this node could tell that its team had upgraded.
INSERT INTO meta SELECT 'outsiders until', coalesce(
    (SELECT min(n) - 1 FROM events WHERE header GLOB '{"v":1,"format":*'),
    (SELECT max(n) FROM events),
    0
);
