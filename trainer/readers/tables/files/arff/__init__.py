"""Weka's ARFF, a table whose header declares the type of each column."""
