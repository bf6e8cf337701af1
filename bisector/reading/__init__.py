"""Turns what a build or a run printed into data. Works on streams, in bounded memory."""
