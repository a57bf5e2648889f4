"""Particle swarm optimisation (PSO)."""
