"""When did ASR rise? Runs in order, each against those before it."""
