"""What `promptforge do` takes over from a Vibe Action set-up: its configuration, folders and output modes."""
