"""Frozen-Frontier Extractive Compression."""
