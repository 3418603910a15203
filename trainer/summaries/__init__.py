"""Tables of results. Each is built once, and `terminal` and `report` only draw it."""
