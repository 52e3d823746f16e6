"""Scorers say how much each word of a text is worth keeping."""
