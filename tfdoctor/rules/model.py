"""Faults that `tfdoctor model` finds."""

from tfdoctor.rules.rule import Rule

RULES: tuple[Rule, ...] = ()
