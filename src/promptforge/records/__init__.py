"""What is kept of a run: its record in the user's database, and recordings for git."""
