"""Looking after a database: verifying, rebuilding and deleting what is old."""
