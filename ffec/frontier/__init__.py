"""The frontier stage: old messages lose words, in batches, where the gate says that it pays.

A message is compressed at most once, and its compressed form depends only on itself, its place and
the messages before it.
"""
