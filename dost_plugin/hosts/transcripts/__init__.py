"""Finds and opens saved sessions, for `dost replay`.

Each host has its own reader, which `Host.transcripts` returns. `saved` has what those readers share,
`generic` reads the formats that belong to no host, and `files` hands each file to the right reader.
"""
