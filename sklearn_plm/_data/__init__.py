"""From tables and terms to rows of numbers, with state that pickles."""
