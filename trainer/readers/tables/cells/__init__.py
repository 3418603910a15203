"""Turning the cells of a table, as people write them, into numbers, dates, labels and vectors."""
