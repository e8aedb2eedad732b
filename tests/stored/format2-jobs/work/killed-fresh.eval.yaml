promptforge_eval: 1
files: [guess.md]
data: killed-fresh.csv
scores:
  number: tonumber(result)
