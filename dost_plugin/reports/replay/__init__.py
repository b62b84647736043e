"""Runs recorded sessions through the real engine, to estimate what DOST would have saved."""
