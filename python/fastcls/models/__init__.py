"""The networks of the three classifiers, and how each is trained. Nothing here needs scikit-learn."""
