"""The child process that the JavaScript in `hooks/pi/` starts."""

from dost_plugin.transport.stdio import serve_child

serve_child("pi")
