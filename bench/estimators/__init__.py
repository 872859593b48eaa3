"""The estimators beside scikit-learn's and PyTorch's, on real data: `python -m bench.estimators`."""
