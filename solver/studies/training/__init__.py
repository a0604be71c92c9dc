"""From a fine-grid run to a closure file."""
