from ise_dspy.models.limiter import RateLimiter as Pace

__all__ = ["Pace"]
