"""Wire formats: how a conversation is written for a server, and how its answer is read."""
