"""The estimators beside scikit-learn and PyTorch, on real data: `python -m bench.estimators`."""
