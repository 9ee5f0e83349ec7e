"""The command line: parses, calls, prints. Heavy imports wait until a command runs."""
