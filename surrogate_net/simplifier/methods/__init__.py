"""The forms that a surrogate can take. Each module has a `propose` that enters candidates in a pool."""
