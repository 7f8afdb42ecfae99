"""Turn a snapshot or a log into a ranked Diagnosis."""
