"""The files of a sweep's folder have had only one format."""

from ise_dspy.upgrade.program import version_of as version_of

STEPS = ()
