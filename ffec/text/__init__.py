"""Prose: telling it from everything else, and dropping words from it."""
