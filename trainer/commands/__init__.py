"""One module per command. Each has `run(arguments)`, and is imported only when it is called."""
