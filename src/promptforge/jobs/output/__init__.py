"""Results as a table that opens rightly in a spreadsheet."""
