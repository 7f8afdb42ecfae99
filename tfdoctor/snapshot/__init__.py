"""Frozen records of everything that was collected. Checks see nothing else, so a saved snapshot replays."""
