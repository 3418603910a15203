"""Choosing the network, batch size, epochs and other settings that the user leaves out, to suit the dataset."""
