record_file: {name: events.yaml, type: "map[$record_id]map[$field_name]any", format: yaml}
max_records_count: 3
columns:
  title: {type: string}
  team: {type: string, foreign_key: teams}
