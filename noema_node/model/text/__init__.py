"""What the text of a trace means: its frontmatter, links, search terms and secrets."""
