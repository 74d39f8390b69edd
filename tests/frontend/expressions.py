"""The rules for expressions, in the notation of `grammar`.

A vector has shape (N,) and a matrix (M, N). An index is a Python integer that is in range unless N is tiny.
All hold whole numbers. `SMALL(...)` marks a value that must stay small for sums and casts to be exact in any order.
Only `inexact` rounds, and nothing branches on it or prints it.
"""

FAMILIES = ("python_vector", "python_scalar", "impure_vector", "impure_scalar", "python_condition")

RULES = {
    "vector_leaf": """
1    <vector_place>
""",
    "vector": """
12   <vector_place>
6    (<vector> + <vector>)
4    (<vector> - <vector>)
3    (<vector> + <scalar>)
2    (<scalar> - <vector>)
3    SMALL(<vector> * <scalar>)
2    (SMALL(<vector> * <vector>) % 7)
2    (<vector> % 5)
1    (<vector> // 2)
1    (-<vector>)
1    abs(<vector>)
2    np.<binary_ufunc>(<vector>, <vector>)
1    np.clip(<vector>, -3, 4)
2    np.where(<mask>, <vector>, <scalar>)
1    (<vector> * <mask>)
1    (SMALL(<vector>).cumsum() % 9)
2    SMALL(<matrix>).<reduction>(axis=0)
1    ((<matrix>[:, 0] % 3) @ SMALL(<matrix>))
2    <vector>[::-1]
2    <matrix>[<row_number>]
1    <vector>.<same_shape>
1    SMALL(<vector>).astype(<dtype>)
1    np.asarray(<vector>)
2    <vector>[<indices>]
1    np.roll(<vector>, <index>)
0.5  np.sort(<vector>)
0.5  np.concatenate([<vector>[1:], <vector>[:1]])
0.5  np.full_like(<vector>, <constant>)
0.5  np.arange(N, dtype=<dtype>)
7    <vector_call>
6    <python_vector>
2    <impure_vector>
""",
    "python_vector": """
4    (<vector> if <condition> else <vector>)
2    (<vector_name> := <vector>)
1    ((kept$ := <vector>) + kept$[::-1])
1    (lambda row$, w$=<constant>: <vector:row$,w$>)(<vector>)
2    sum(<vector:row$> for row$ in <vectors:>)
1    sum((<vector:j$> for j$ in range(3) if <condition:j$>), <vector>)
1    [<vector:w$> for w$ in <scalars:>][-1]
1    {j$: <vector:j$> for j$ in range(2)}[<index> % 2]
1    (<vector>, <vector>)[bool(<condition>)]
1    (<condition> and [<vector>] or [<vector>])[0]
1    table.get(<key>, <vector>)
1    getattr(<model>, <attribute>, <vector>)
0.5  functools.reduce(operator.add, <vectors>)
0.5  functools.partial(np.<binary_ufunc>, <vector>)(<vector>)
0.5  np.add(*[<vector>, <vector>])
0.5  next(iter(<vectors>))
0.5  pair._replace(right=<vector>).right
0.5  dataclasses.replace(config, scale=<scalar>).weights
0.5  Slots(<vector>, <scalar>).p
""",
    "impure_vector": """
3    rng.integers(-2, 3, N)
1    rng.permutation(<vector>)
3    note(<tag>, <vector>)
1    (stack.append(<vector>) or stack.pop(0))
1    (np.copyto(<vector_place>, <vector>) or <vector>)
1    table.setdefault(<key>, <vector>)
0.5  Model(<digit>).u
""",
    "matrix_leaf": """
1    <matrix_place>
""",
    "matrix": """
8    <matrix_place>
3    (<matrix> + <vector>)
2    (<matrix> - <matrix>)
2    SMALL(<matrix> * <scalar>)
1    (<matrix> - <matrix>.max(axis=1, keepdims=True))
1    (SMALL(<matrix>[:, :1] * <vector>) % 5)
1    np.where(<mask>, <matrix>, <vector>)
1    <matrix>[::-1]
1    <matrix>[:, <indices>]
0.5  <matrix>.T.copy().T
1    <matrix>.<same_shape>
0.5  np.stack([<vector:j$> for j$ in range(M)])
0.5  (<matrix> if <condition> else <matrix>)
""",
    "scalar_leaf": """
3    <scalar_place>
2    <constant>
0.5  <index_place>
""",
    "scalar": """
9    <scalar_leaf>
3    (<scalar> + <scalar>)
2    (<scalar> - <scalar>)
1    (SMALL(<scalar> * <scalar>) % 5)
4    SMALL(<vector>).<reduction>()
1    np.<reduction>(SMALL(<matrix>))
3    <number_type>(SMALL(<vector>).<reduction>())
3    <vector>[<index>]
1    <matrix>[<row_number>, <index>]
1    <vector>[<index>].item()
1    (SMALL(<vector>) @ (<vector> % 3))
1    <mask>.sum()
0.5  SMALL(<vector_place>[<mask>]).sum()
0.5  SMALL(<vector>[:<index>]).sum()
2    <scalar_call>
5    <python_scalar>
3    <impure_scalar>
""",
    "python_scalar": """
2    (<scalar> if <condition> else <scalar>)
2    (<scalar> or <scalar>)
2    (<scalar> and <scalar>)
2    (<scalar_name> := <scalar>)
1    max(<scalar>, <scalar>)
1    min(<scalars>)
1    math.floor(<scalar>)
1    math.isqrt(abs(int(<scalar>)))
0.5  math.gcd(int(<scalar>), 6)
0.5  <number_type>(math.fabs(<scalar>))
1    len(<sized>)
1    <matrix>.<size>
1    sum(<scalar:row$> for row$ in <vectors:>)
1    sum([<scalar:w$> for w$ in <scalars:> if <condition:w$>])
0.5  sorted(<vector>.tolist())[1]
0.5  (6 // int(<scalar>))
0.5  rates.get(<model>, 3)
""",
    "impure_scalar": """
2    next(counter)
3    note(<tag>, <scalar>)
2    int(rng.integers(4))
1    dice.randint(0, 3)
1    (stream.write(<tag>) + stream.tell() % 3)
1    heapq.heappushpop(heap, int(<scalar>))
1    (queue.rotate() or queue[0])
2    tick()
1    next(ticker)
""",
    "index_leaf": """
2    <index_place>
1    0
1    1
1    2
1    -1
""",
    "index": """
10   <index_leaf>
1    (int(<scalar>) % 3)
1    int(<vector>.argmax() % 3)
1    (next(counter) % 3)
""",
    "condition_leaf": """
2    flag
3    (<scalar> <comparison> <scalar>)
""",
    "condition": """
4    <condition_leaf>
2    <mask>.any()
1    <mask>.all()
2    (SMALL(<vector>).<reduction>() <comparison> <scalar>)
1    <scalar>
1    (not <condition>)
2    (<condition> and <condition>)
2    (<condition> or <condition>)
1    (<scalar> <comparison> <scalar> <comparison> <scalar>)
5    <python_condition>
""",
    "python_condition": """
3    (<vector_place> is <vector_place>)
1    (<vector> is not <vector_place>)
1    (id(<vector_name>) == id(<vector_name>))
1    (<model> is model)
1    (type(<vector>) is np.ndarray)
1    (type(<scalar>) is <scalar_type>)
2    isinstance(<scalar>, <scalar_type>)
1    isinstance(<vector>, np.ndarray)
1    (<vector>.dtype == <dtype>)
1    <vector>.flags.c_contiguous
1    np.shares_memory(<vector_place>, <vector>)
1    np.array_equal(<vector>, <vector>)
1    (<key> in table)
1    hasattr(<model>, <attribute>)
1    (activation is np.abs)
1    (len(<sized>) > 2)
1    any(<condition:row$> for row$ in <vectors:>)
""",
    "mask": """
2    (<vector> <comparison> <scalar>)
1    (<vector> <comparison> <vector>)
0.5  ((<vector> > 0) & ~(<vector> > 2))
""",
    "indices": """
5    at
1    at[::-1]
1    (SMALL(<vector>).astype(int) % N)
0.3  (at + <index>)
""",
    "vectors": """
3    layers
2    (<vector>, <vector>)
1    [<vector>, *layers]
1    <matrix>
1    stack[-2:]
1    list(table.values())
1    pair
2    <vectors_call>
""",
    "scalars": """
2    (<scalar>, <scalar>)
1    [<constant>, <scalar>, <constant>]
1    <vector>[:2]
2    factors
""",
    "inexact": """
2    (<vector> / np.float64(3))
1    np.sqrt(abs(<vector>) + np.float64(1)).sum()
1    np.exp(-(<vector> % 5) / np.float64(2))
1    np.tanh(<matrix> % 5 / np.float64(7)).mean(axis=0)
2    (<vector> + rng.standard_normal(N))
1    (abs(<vector>) * rng.random(N)).sum()
1    (<scalar> * rng.uniform())
1    (<model>.inexact_noise * <scalar>)
1    (<vector> * math.cos(<scalar>))
1    math.sqrt(abs(<scalar>))
1    (<vector> / (<vector> % 3))
""",
    "value": """
5    <vector>
3    <scalar>
1    <matrix>
0.5  <mask>
0.5  <condition>
""",
    "result": """
4    <value>
3    (<value>, <value>)
2    (<local>, <local>, <value>)
12   (<value>, <every_local>)
1    [<vector_place>, <vector_place>, <model>]
1    {'a': <value>, 'b': (<value>, None)}
1    Pair(<vector>, <vector>)
0.5  Config(<vector>, <scalar>)
0.5  None
""",
}

WORDS = {
    "binary_ufunc": "add subtract maximum minimum",
    "reduction": "sum sum max min",
    "same_shape": "copy() copy() view() real",
    "comparison": "< <= > >= == !=",
    "row_number": "0 1 -1",
    "size": "ndim size shape[0] shape[-1]",
    "sized": "layers table stack history factors <vector>",
    "scalar_type": "int float np.float64 np.generic",
    "key": "'a' 'b' 'c' 'd'",
    "attribute": "'u' 'v' 'extra'",
    "tag": "'p' 'qq' 'rrr'",
}
RULES |= {symbol: "\n".join(f"1    {word}" for word in words.split()) for symbol, words in WORDS.items()}
