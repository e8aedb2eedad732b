promptforge_eval: 1
files: [guess.md]
data: killed.csv
scores:
  number: tonumber(result)
