promptforge_eval: 1
files: [guess.md, quote.md]
data: labelled.csv
scores:
  right: result == row.expected
  fair: ./fair.md
