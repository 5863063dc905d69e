"""Size limits on input. `docs/files.md` lists them for users."""

MAX_ROWS = 2**31 - 1  # a sorted entry has 31 bits for its row
MAX_COLUMNS = 100_000
MAX_CLASSES = 10_000

MAX_CELL_CHARACTERS = 1_000_000
MAX_ROW_CHARACTERS = 16_000_000
MAX_HEADER_ROW = 200  # rows that are searched for the header

# A compressed file may always expand to FREE_UNPACKED_BYTES, and beyond that to MAX_EXPANSION times
# its size. Real tables have compression ratios of 3 to 50; one repeated row has 400 to 1,000.
FREE_UNPACKED_BYTES = 64 * 2**20
MAX_EXPANSION = 200

# Workbooks, JSON Lines and sparse ARFF omit empty cells, and Parquet has run-length encoding, so a
# small file can describe a very large table.
FREE_CELLS = 10_000_000
MAX_CELLS_PER_BYTE = 10
MAX_PARQUET_CELLS_PER_BYTE = 100
MAX_STREAMED_CELLS_PER_BYTE = 1_000  # for Parquet that is read in batches

MAX_SQL_CHARACTERS = 200_000_000

MAX_OPTIMAL_DEPTH = 20  # of an optimal search, which few tables finish beyond 4
MAX_OPTIMAL_CATEGORY_CELLS = 2_000_000  # one column's categories times the classes, in that search
