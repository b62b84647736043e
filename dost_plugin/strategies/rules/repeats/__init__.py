"""Replaces text that is already in view with a pointer to it."""
