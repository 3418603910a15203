"""Opening table files (CSV, JSON, Parquet, workbooks) as a header and chunks of raw cells. Start at `opening`."""
