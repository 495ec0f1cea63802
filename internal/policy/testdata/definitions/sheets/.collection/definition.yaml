record_file: {name: sheets.csv, type: "[]map[string]any", format: csv}
columns:
  n: {type: int}
