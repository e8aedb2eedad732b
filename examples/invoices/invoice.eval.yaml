promptforge_eval: 1
files: [invoice.md]
data: labels.csv
file_column: scan
scores:
  number: data.number.value == row.number
  total: data.total.value == tonumber(row.total)
