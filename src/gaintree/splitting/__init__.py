"""The parts of the search for a split that the learners share."""
