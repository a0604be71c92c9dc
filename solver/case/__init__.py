"""What users write: case files, and the settings that override them."""
