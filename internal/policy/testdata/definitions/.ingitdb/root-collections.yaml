cards: cards
notes: notes
secrets: secrets
sheets: sheets
teams: teams
