"""The program: command line, config, data, training, checkpoints and evaluation."""
