"""PostgreSQL, the production database."""
