# The protocol of Wang, Xue, Liang and Zhang, Information Sciences 626 (2023), on bundled sets: one 70/30 split,
# 30 runs, and each search's front of error against size scored on the test rows.
# `--set repeats=10` draws ten splits; benchmarks/wang.py does that on the paper's own sets.
algorithm:
  - sparse_ea
  - nsga2
  - {name: nsga2, label: nsga2_sparse, title: NSGA-II sparse, first_population: sparse}
  - forward
  - mrmr

# As many candidates as features, 300 at most, for 100 generations.
dataset:
  - {name: sonar, swarm_size: 60, max_evaluations: 6000}
  - {name: ionosphere, swarm_size: 34, max_evaluations: 3400}
  - {name: wine, swarm_size: 13, max_evaluations: 1300}

test_size: 0.3
duplicates: split # as in a plain random split, a test row may have a copy among the training rows
runs: 30
learner: {name: knn, k: 5}
inner_folds: 5
metric: accuracy
class_weight: none
objective: score # the answer is the subset of least training error

tables: [hypervolume, igd, fronts, comparison, sizes]
baseline: sparse_ea
