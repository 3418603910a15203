"""What a report is made of, as plain data: tables, charts, and numbers as text."""
