"""A trained model, and the running of it on data."""
