# The guide's recipe for classes of unequal size: a filter, then a swarm with class weights and a fair metric.
algorithm:
  - all_features
  - name: chain
    stages: [{name: anova, size: 20}, {name: sticky_pso, swarm_size: 30, iterations: 30}]
dataset: ionosphere
class_weight: balanced
metric: balanced_accuracy # or auc

tables: [comparison, sizes]
baseline: all_features
