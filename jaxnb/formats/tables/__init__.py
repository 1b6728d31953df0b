"""Files of rows and columns: delimited text, spreadsheets, Parquet and ARFF."""
