"""Runs recorded sessions through the real engine, with no model and no key."""
