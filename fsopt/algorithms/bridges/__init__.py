"""Adapters that run the optimisers of NiaPy and pymoo on fsopt's fitness function."""
