"""Reads bug reports from GitHub, and posts verdicts to it."""
