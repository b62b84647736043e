"""The `recall` tool, with which the model gets back anything from the history, word for word."""
