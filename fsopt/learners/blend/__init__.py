"""The default learner: a weighted mean of a linear model, boosted trees and a kernel model."""
