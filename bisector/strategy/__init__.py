"""Strategies ask for builds and runs and are told the results. They do no I/O and read no clock."""
