from dost_plugin.transport.child import Child, serve

serve(Child)
