"""Workers that are killed around a charge, and a bank that knows the truth."""
