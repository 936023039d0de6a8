"""Tables of labels, as spreadsheets and labelling tools write them."""

SUFFIXES = ".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet"
