"""A conversation as one provider's messages. It is folded when it is read, and kept in memory only."""
