"""Frozen records of everything that was collected."""
