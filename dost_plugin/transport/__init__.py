"""How hosts reach DOST: the proxy, the background process, standard input and output, and MCP."""
