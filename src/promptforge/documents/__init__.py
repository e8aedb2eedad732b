"""What files hold: the text of web pages, PDFs and Office files, and the rows of tables.

`extract.read_document` gives any file's text by page, with what could not be read. `tables.table_rows` gives a table
file's rows, as columns by name with their line numbers.
"""
