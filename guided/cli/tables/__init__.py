"""Tables in CSV and TSV, as spreadsheets save and open them."""
