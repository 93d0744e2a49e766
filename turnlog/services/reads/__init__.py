"""Reading a conversation from its log: transcripts for models, and pages of messages for people."""
