"""The networks of the three classifiers, and how each is trained. They need no scikit-learn."""
