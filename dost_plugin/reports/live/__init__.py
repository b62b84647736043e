"""What the live commands know: they read a session's journal, and write its controls for the engine."""
