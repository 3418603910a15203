"""Other forms of a graph and of the layer declarations. No torch here."""
