# Zhang, Wang and Qiu (2011): Tables 3 to 5 and Figures 1 and 3. See docs/rough-sets.md.
dataset:
  - {name: ionosphere, n: 2.8}
  - {name: sonar, n: 2.2}
  - {name: soybean, n: 2.0}
  - {name: wine, n: 2.0}

algorithm:
  - all_features
  - nrs_greedy
  - nrs_aco
  - nrs_exact
  # Figure 1: the dependency of Wine's attributes 8 to 13 as the radius grows.
  - name: nrs_greedy
    dataset: wine
    protocol: paper
    drop: [alcohol, malic_acid, ash, alcalinity_of_ash, magnesium, total_phenols, flavanoids]
    sweep: {radius: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]}
  # Figure 3: accuracy on Ionosphere as n grows.
  - name: nrs_aco
    dataset: ionosphere
    protocol: paper
    sweep: {n: [2.0, 2.1, 2.2, 2.3, 2.4, 2.5, 2.6, 2.7, 2.8, 2.9, 3.0]}

# paper: one reduct from all rows, then ten folds. nested: a reduct from each fold's training rows.
protocol: [paper, nested]
learner: c45
evaluate_with: [c45, bayes]

tables: [reduct_sizes, reducts, accuracies, dependency_curve, sweep]
published: zhang2011
