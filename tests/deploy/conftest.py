from tests.support.buses import topic

__all__ = ["topic"]
