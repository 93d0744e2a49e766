"""What a caller can ask of the store, one file a subject. Each is declared once, for every way in."""
