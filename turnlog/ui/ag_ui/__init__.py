"""AG-UI's runs, in the types of its own package."""
