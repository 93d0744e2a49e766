"""The turn runner: a tool loop on the store's public commands. `turnlog.runner` is its public face."""
