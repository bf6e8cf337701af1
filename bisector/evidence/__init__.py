"""Evidence is the only truth: verdicts, reports and resuming all derive from it."""
