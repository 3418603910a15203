"""The rows of a forecast's table as series: sorted, given a row for every step, and continued by later files."""
