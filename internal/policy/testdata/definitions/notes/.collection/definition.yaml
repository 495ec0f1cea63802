record_file: {name: "{key}.json", type: "map[string]any", format: json}
columns:
  n: {type: int}
