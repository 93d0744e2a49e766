"""Moving whole conversations into and out of a store."""
