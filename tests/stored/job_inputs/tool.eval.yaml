promptforge_eval: 1
files: [book.md]
data: labelled.csv
scores:
  confirmed: result:find(row.text) ~= nil
