"""What is measured along a run: series, averages, spectra and the headline figures."""
