"""The built-in strategies. Every `Strategy` class in `rules/` and `judgment/` is found by itself."""
