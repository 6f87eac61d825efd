-- A passage's slot is the low part of its rowid in `passages`, and as a rule its number. Where an
-- edit would have renumbered many, they keep their slots, and this has the slot of each in order,
-- in 2 bytes, big-endian.
CREATE TABLE passage_slots (n INTEGER PRIMARY KEY, slots BLOB NOT NULL);
