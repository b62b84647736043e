"""Search by keywords and by meaning, over tools and over a session's past.

`encoders` and `passages` are cheap to import. The other modules load numpy and more, so import them
where they are needed.
"""
