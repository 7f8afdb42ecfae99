"""The catalogue of root causes."""

from tfdoctor.rules import model
from tfdoctor.rules.rule import Rule

RULES: dict[str, Rule] = {rule.id: rule for rule in model.RULES}
