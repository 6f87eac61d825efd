-- Each of an agent's queries first asks which traces are hidden from it. As a rule there are none.
CREATE INDEX traces_by_sensitivity ON traces (sensitivity) WHERE sensitivity != 'internal';
