"""Running a case to its end, and the files that this leaves."""
