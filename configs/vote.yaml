# The guide's recipes for a steadier subset: a vote across methods, and one across runs of a search.
algorithm:
  - sticky_pso
  - {name: vote, label: methods, voters: [sticky_pso, forest, l1]}
  - {name: vote, label: runs, voters: sticky_pso, runs: 5}
dataset: ionosphere
learner: knn

tables: [comparison, sizes, stability]
baseline: sticky_pso
