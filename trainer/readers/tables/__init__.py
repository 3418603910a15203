"""The reader of tables. `files` opens each format, `cells` converts the cells, and `learning` chooses column types."""
