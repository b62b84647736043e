from dost_plugin.hosts.opencode.child import serve

serve()
