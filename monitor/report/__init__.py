"""`recallwatch report`: files are decoded, put in order of time, and replayed through the core."""
