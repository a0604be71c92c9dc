"""What is built from runs: comparisons, training, scores, validation, exports, plots and reports."""
