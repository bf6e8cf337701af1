"""A case says how to build, run and read one bug's fixture."""
