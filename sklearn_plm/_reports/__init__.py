"""Tables and summaries, built from plain records."""
