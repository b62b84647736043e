"""Works out what DOST did and what it saved, for the commands and for the HTML report.

Everything here counts in one way. A request was really sent either with DOST (a live session) or without it
(a replayed transcript). `baseline` estimates the version that was not sent, `costs` prices both versions, and
`timeline` does that for every request of a session. The other modules read a `Timeline`.
"""
