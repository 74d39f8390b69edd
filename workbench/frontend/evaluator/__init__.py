"""Follow Python without running it: record its array work, guard what it reads, and note what it would change.

It allows only what it knows to be pure. At anything else it raises `GraphBreak`, and Python runs that statement.

| File | Follows |
|---|---|
| `syntax`, `bytecode` | a function's statements; its instructions, if it has no source |
| `frames` | variables and parameters |
| `calls`, `builtin_calls`, `library_calls` | calls of Python's functions, the built-in ones, and libraries' |
| `operations`, `attributes`, `containers` | operators and subscripts; `a.b`; tuples, lists and dicts |
| `arrays` | operations on arrays, which it hands to the spellings |
| `storage`, `host` | reads and writes of outside objects; arithmetic that generated Python repeats on each run |
"""
