"""From tables and formulas to arrays, with state that pickles."""
