import gc
import signal

from gaintree._jit.interrupts import suppress_notice

# A shell ignores Ctrl-C in the jobs that it starts in the background, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)

# So that no test's output depends on which tests ran before it. tests/jit covers the rest.
suppress_notice()

# The libraries that the tests compare against leave millions of objects for the collector to visit.
gc.set_threshold(100_000)
