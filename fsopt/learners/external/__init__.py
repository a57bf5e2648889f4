"""Support for external estimators: those that the user supplies, and LightGBM, XGBoost and CatBoost."""
