# The guide's remedies for a swarm that converges too early or wanders, each beside the plain swarm.
algorithm:
  - bpso
  - {name: bpso, label: falling_inertia, inertia: [0.9, 0.4], c1: 1.5, c2: 1.7}
  - {name: bpso, label: mutation, mutation: 0.1}
  - {name: bpso, label: elitism, elitism: 0.1}
  - {name: bpso, label: crossover, crossover_every: 5}
  - {name: bpso, label: annealing, annealing: 0.05, cooling: 0.95}
dataset: sonar

# The guide's alpha and beta.
objective: weighted
wa: 0.7
wf: 0.3

tables: [comparison, sizes, convergence]
baseline: bpso
