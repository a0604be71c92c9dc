"""Files that hold networks and surrogates."""
