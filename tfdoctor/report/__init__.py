"""A Diagnosis in each output format."""

FORMATS = ("text", "json", "markdown", "github", "junit")
