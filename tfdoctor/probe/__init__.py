"""Scripts that the target interpreter runs: Python 3.6+, no import of tfdoctor."""
