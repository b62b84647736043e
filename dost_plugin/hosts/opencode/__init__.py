"""OpenCode: the Python side of the plugin in `hooks/opencode/`, and its installer."""
