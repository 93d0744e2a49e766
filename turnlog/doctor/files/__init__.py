"""Files as people save them. `turnlog check` imports this package, so it loads neither pydantic nor a database."""
