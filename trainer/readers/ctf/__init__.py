"""The reader of CNTK's text format, with the `data.streams` section that describes such a file."""
