record_file: {name: "{key}.json", type: "map[string]any", format: json}
columns:
  $ID: {type: string}
  owner: {type: string, required: true}
  age: {type: int}
  rank: {type: int, required: true}
  born: {type: datetime}
  visits: {type: "[]datetime"}
  labels: {type: "[]string"}
  scores: {type: "[]int"}
  members: {type: "map[string]map[string]string"}
  settings: {type: "map[string]any"}
  blob: {type: any}
  kind: {type: string, enum: [gold, plain]}
  code: {type: string, length: 2}
  mail: {type: string, format: email}
  team: {type: string, foreign_key: teams}
