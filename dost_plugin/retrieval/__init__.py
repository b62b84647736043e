"""Search by keywords and by meaning, over tools and over a session's past.

`encoders`, `files` and `usage` are quick to import. The other modules load numpy and more, so import them
inside the function that needs them.
"""
