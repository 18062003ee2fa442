"""A machine as a robot engineer sees it: a tree of axes with their drives, limits and reducers."""
