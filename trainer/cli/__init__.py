"""Each command is a function of its name, in a module that is imported only when it is called."""
