# Every search on the eight sets, with one learner, objective and budget, scored on rows that it never saw.
algorithm:
  - all_features
  - auto
  - pso_svm
  - bpso
  - confidence_pso
  - adaptive_pso
  - sticky_pso
  - cso
  - ga_svm
  - nsga2
  - sparse_ea
  - sfe
  - forward
  - backward
  - {name: chain, stages: [{name: relieff, size: 15}, sticky_pso]}
  - blocks
  - vote
  - random
dataset: [pima, heart, ionosphere, sonar, iris, vehicle, wine, soybean]

protocol: nested
folds: 10
inner_folds: 5
inner_repeats: 1 # left alone, `auto` would repeat its inner folds, and the others not
max_evaluations: 5000

# These replace the defaults that each method takes from its source.
learner: knn
scale: standard
class_weight: none
tune: false
metric: accuracy
objective: weighted
wa: 0.99
wf: 0.01

tables: [comparison, sizes, costs, ranks, stability]
baseline: all_features
