"""Looking after a database: verifying and rebuilding it."""
