-- `status` lists these, and must not read every row for it.
CREATE INDEX traces_with_warning ON traces (path) WHERE warning != '';
