"""The compiled inner loops of the search. `learners.optimal` has the glossary."""
