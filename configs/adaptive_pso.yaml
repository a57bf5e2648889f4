# The practitioner's guide's example: 30 particles and 50 iterations on Wine, with an SVM. The swarm's rising
# temperature makes its late iterations nearly random, so random search stands beside it on the same budget.
algorithm: [all_features, adaptive_pso, random]
dataset: wine

objective: adaptive
swarm_size: 30
iterations: 50
folds: 10
repeats: 3

tables: [comparison, sizes, convergence]
baseline: all_features
