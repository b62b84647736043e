"""The child process that the JavaScript in `hooks/opencode/` starts."""

from dost_plugin.transport.stdio import serve_child

serve_child("opencode")
