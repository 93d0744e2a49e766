"""Messages for people, read from the log when they are asked for: their pages, branches and files."""
