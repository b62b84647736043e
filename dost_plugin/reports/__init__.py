"""Replay, live figures and the report, on one way of counting.

A request was sent either with DOST or without it. `sides` estimates the side that was not sent from the
provider's count of the one that was, `totals` prices both, and `timeline` does so for a whole session.
"""
