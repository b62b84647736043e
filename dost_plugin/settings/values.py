"""Types for values as people write them."""

NEEDS_TRUST = object()
Tokens = int
Duration = float
Share = float
Pattern = str
