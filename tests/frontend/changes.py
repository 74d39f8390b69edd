"""The rules for what the driver does between two calls, in the notation of `grammar`."""

RULES = {
    "change": """
5    <vector_target> = <fresh_vector>
3    <vector_target> = <alias>
2    <matrix_target> = <fresh_matrix>
3    <vector_place>[<digit> % 2 - 1] += <digit>
1    <vector_place>[:] = <fresh_vector>
1    <matrix_place>[0] -= 1
6    <scalar_target> = <fresh_scalar>
4    <argument_change>
2    flag = not flag
1    steps = <digit> % 4
1    position = <row_number>
1    at[:] = at[::-1].copy()
1    at = (at + <digit>) % N - 1
1    layers.append(<fresh_vector>)
1    factors.append(<fresh_scalar>)
0.5  factors = factors[::-1]
1    table[<key>] = <fresh_vector>
0.5  table = dict(reversed(table.items()))
0.5  history = []
1    pair = Pair(<fresh_vector>, <alias>)
0.5  config = Config(<fresh_vector>, <fresh_scalar>)
0.5  slots = Slots(<alias>, <fresh_scalar>)
0.5  <model>.extra = <fresh_vector>
1    <model>.gain = <fresh_scalar>
1    Model.gain = <fresh_scalar>
0.5  model = Model(<digit>)
0.5  other = model
0.5  rates[<model>] = <fresh_scalar>
0.5  rng = np.random.default_rng(<digit>)
1    activation = <activation>
1    Model.apply = lambda self, row$, gain=1: <vector:row$>
1    <model>.apply = lambda row$, gain=1: <vector:row$>
0.5  Model.level = property(lambda self: <scalar:>)
0.5  <model>.__class__ = Variant
1    first_helper = lambda row$, gain=1, *rest, shift=0: <vector:row$>
0.5  first_helper.__code__ = (lambda row$, gain=1, *rest, shift=0: <vector:row$>).__code__
1    <helper>.__defaults__ = (<fresh_scalar>,)
1    <helper>.__kwdefaults__ = {'shift': <fresh_scalar>}
1    tick.__closure__[0].cell_contents = <digit>
1    <edit>
5    <own_change>
""",
    "edit": """
1    results[-1:] and isinstance(results[-1], np.ndarray) and results[-1].fill(1)
1    history and isinstance(history[-1], np.ndarray) and history[-1].fill(1)
""",
    "argument_change": """
2    b = a
1    b = a[::-1]
1    a = c[0]
1    a, b = b, a
2    a = <fresh_vector>
1    a = <alias>
1    c = <fresh_matrix>
3    s = <fresh_scalar>
0.3  a = fill(<digit>, N, dtype=np.int64)
0.2  b = fill(<digit>, 1)
""",
    "alias": """
3    <vector_place>
1    <vector_place>[::-1]
1    <vector_place>[:]
1    <matrix_place>[<row_number>]
""",
    "fresh_vector": """
6    fill(<digit>, N)
1    fill(<digit>, N, dtype=<dtype>)
1    fill(<digit>, 2 * N)[::2]
1    fill(<digit>, N)[::-1]
1    fill(<digit>, N, 2)[:, 1]
""",
    "fresh_matrix": """
5    fill(<digit>, M, N)
1    fill(<digit>, M, N, dtype=<dtype>)
1    fill(<digit>, N, M).T
1    fill(<digit>, M, N + 1)[:, 1:]
""",
    "fresh_scalar": """
5    <constant>
2    <number_type>(<digit>)
1    <dtype>(<constant>)
0.3  True
""",
    "activation": """
1    np.abs
1    np.negative
1    np.copy
1    (lambda row: row)
2    (lambda row$: <vector:row$>)
""",
}
