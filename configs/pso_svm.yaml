# Tables 3 and 4 of Ren, Zhao, Xu and Yin, Computer Science 34(6), 2007, at the paper's settings.
algorithm:
  - {name: all_features, label: svm, learner: {name: svm, C: 1, gamma: 0.5}}
  - pso_svm
dataset:
  - {name: pima, swarm_size: 100}
  - {name: heart, swarm_size: 100}
  - {name: ionosphere, swarm_size: 200}
  - {name: sonar, swarm_size: 300}
  - {name: iris, swarm_size: 50}
  - {name: vehicle, swarm_size: 150}

# `paper` scores the search on the test fold, as the paper does; `holdout` shows the same search on unseen rows.
protocol: [paper, holdout]
folds: 10
iterations: 300
patience: 100

# The paper does not state these two; they are recovered from its plain SVM column.
scale: symmetric
class_weight: balanced

tables: [hit_rates, feature_counts, unseen_rows]
published: ren2007
