"""Tables, charts and the other parts of a report as plain data, and numbers as text."""
