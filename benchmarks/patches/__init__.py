"""Patches that cheat and patches that fix, on small real projects."""
