promptforge_eval: 1
files: [guess.md]
data: fresh.csv
scores:
  number: tonumber(result)
