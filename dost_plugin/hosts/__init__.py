"""Adapters: thin layers between a host and the engine, with no pruning logic of their own."""
