"""Ways into a store from Python: embedded, or over HTTP."""
