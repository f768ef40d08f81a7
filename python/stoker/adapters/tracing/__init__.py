"""Turns a user's `__getitem__` into columns, if all that it does is to pick and convert rows.

A copy of the function runs once, with stand-ins for `self`, the index and all that it can name.
They allow a list of pure operations, and anything else ends the trace before it has an effect.

Take `self.x[i] / 255`. `self` is an `objects.Object`, whose attribute is an `arrays.Stored`.
Indexing that gives a `library.Value`, which holds two things: what NumPy makes for the index 0,
and an `expressions.Read` that says the same for any index. Each further operation runs for real on
the first, so that the library chooses dtypes and shapes, and adds a node to the second.

| Module | Job |
|---|---|
| `expressions`, `sources` | What a trace records, and how the core reads and evaluates it |
| `symbols`, `recorder` | The stand-ins, what they stand for, and a trace's state |
| `numbers` | The dtypes and shapes of the real arrays and numbers that turn up |
| `values`, `arithmetic`, `library` | Data that depends on the index, and the calls that take it |
| `arrays`, `containers`, `frames` | The dataset's own arrays, lists, dicts and DataFrames |
| `sandbox`, `objects`, `callables` | The user's functions and objects, and the builtins |
| `copying` | The snapshot that threads read while the training loop runs |
| `tracer`, `traced` | Runs a trace, checks it against real calls, and gives it to the planner |
"""
