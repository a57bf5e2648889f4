# The guide's recipe for wide tables: search random blocks of features apart, then what they all kept.
algorithm:
  - sticky_pso
  - {name: blocks, search: sticky_pso, block_size: 15}
dataset: sonar
learner: knn
max_evaluations: 5000

tables: [comparison, sizes]
baseline: sticky_pso
