"""From the bytes of a log to the rules that it shows."""
