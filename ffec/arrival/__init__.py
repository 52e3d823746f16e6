"""The arrival stage: tool results, shortened at first sight and identically ever after.

A rendering depends on the result, the call that it answers and earlier messages, and on nothing
else. So it never costs a cache rewrite, and reasoning that is bound to it stays valid.
"""
