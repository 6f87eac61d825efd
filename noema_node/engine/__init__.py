"""Reading and changing one cortex: access rules, the write path and the reads."""
