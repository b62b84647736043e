from dost_plugin.hosts.pi.child import PiChild
from dost_plugin.transport.child import serve

serve(PiChild)
