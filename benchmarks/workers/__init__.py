"""How soon a worker answers, and what it costs while it has nothing to do."""
