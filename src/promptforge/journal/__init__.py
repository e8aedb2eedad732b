"""The record of every run, in the user's SQLite file or in PostgreSQL (`database.py`).

A record is a header (`header.py`) and a log of entries (`entries.py`), with large content kept apart by its hash
(`blobs.py`). Those shapes are a contract with every database that users have. A field is never renamed, removed or
given another meaning; a new one goes last, with a default that says what older records meant.
"""
