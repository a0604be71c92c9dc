"""What a person wants to know of a surrogate: what else there was to choose, and what it says."""
