"""The command line. Each command is a function of the same name, whose module is imported only when it runs."""
