"""Readers, a folder for each. Each turns one kind of source, such as a table or a folder of images, into `Rows`."""
