"""Tables in files: delimited text, workbooks and Parquet."""
