"""Headlines, JSON and Markdown, from stored evidence alone."""
