"""From files to recordings, one at a time."""
