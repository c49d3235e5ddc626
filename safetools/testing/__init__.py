"""A local stand-in for Gemini, for testing a service through the real SDK.

It imitates the public reports of Gemini's faults. It is not Gemini.
"""

from safetools.testing._answers import Call, Collapse, Failure, Request
from safetools.testing._fake import FakeGemini

__all__ = ["Call", "Collapse", "Failure", "FakeGemini", "Request"]
