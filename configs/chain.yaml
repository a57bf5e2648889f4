# The guide's ways to narrow a table before a search. Each stage chooses among what the last one kept.
algorithm:
  - all_features
  - name: chain
    label: filter_first
    stages: [{name: variance, size: 50}, {name: mutual_info, size: 25}, sticky_pso, l1]
  - name: chain
    label: coarse_then_fine
    stages:
      - {name: sticky_pso, swarm_size: 20, iterations: 20}
      - {name: sticky_pso, swarm_size: 30, iterations: 50}
  - name: chain
    label: one_per_cluster
    stages: [{name: cluster, correlation: 0.8, size: 40}, sticky_pso]
dataset: sonar
learner: knn

tables: [comparison, sizes]
baseline: all_features
