record_file: {name: "{key}.yaml", type: "map[string]any", format: yaml}
columns:
  name: {type: string, required: true}
  email: {type: string}
  founded: {type: datetime}
  budget: {type: int}
  notes: {type: any}
  members: {type: "map[string]map[string]string"}
