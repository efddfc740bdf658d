from tests.support.buses import bus, topic

__all__ = ["bus", "topic"]
