"""The rule tier: deterministic, with no model involved."""
