-- Where a segment has an event's payload only as a delta, the hash of the event that is its base.
ALTER TABLE shelved ADD COLUMN delta_base TEXT;
CREATE INDEX shelved_deltas ON shelved (delta_base) WHERE delta_base IS NOT NULL;
