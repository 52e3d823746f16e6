"""The arrival stage: tool results, shortened at first sight and identically ever after.

Only the result, its call and what precedes them decide a rendering. So it never costs a cache
rewrite, and reasoning that is bound to it stays valid.
"""
