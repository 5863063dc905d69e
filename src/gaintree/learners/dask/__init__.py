"""Growing the exact binary tree from a table that is spread over Dask's workers.

`docs/large-tables.md` explains the method, and `splitting.histogram` has the search. Every task is
a pure function of a partition and of what the client sends, so Dask can spill or repeat it.

Glossary
    shard  one partition of the table, as a `Table`
    slot   an open node's index among those that are searched, or sent to workers, together
    round  one request to the shards, which divides the live bins of every open node
    trunk  the part of the tree that rounds grow; subtrees from single workers are grafted on
"""
