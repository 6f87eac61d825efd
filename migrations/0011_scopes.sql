-- Format 2: which agents may read a trace, and a project's memory.

-- The folder within its area, with a closing slash. A divergence has that of its note.
ALTER TABLE traces ADD COLUMN folder TEXT NOT NULL DEFAULT '';
CREATE INDEX traces_by_folder ON traces (folder);

-- The agents that it names, as a JSON list. It is empty if any agent may read it.
ALTER TABLE traces ADD COLUMN agents TEXT NOT NULL DEFAULT '';
CREATE INDEX traces_naming_agents ON traces (n) WHERE agents != '';

-- The prompt hook asks for these with every prompt.
CREATE INDEX traces_by_project ON traces (project) WHERE project != '';
CREATE INDEX traces_preferences ON traces (type) WHERE type = 'preference';
