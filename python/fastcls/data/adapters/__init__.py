"""One module for each library of frames, imported once a user has passed one of its objects."""
