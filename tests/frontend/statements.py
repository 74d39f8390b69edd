"""The rules for statements, in the notation of `grammar`. Text gets `+ 0`, which hides the sign of a zero."""

COMPOUND = ("branch", "repetition", "handler", "context", "definition")
FAMILIES = ("write", "store", "unpacking", "effect", "mistake", *COMPOUND)

RULES = {
    "statement": """
8    <binding>
6    <write>
5    <store>
2    <unpacking>
4    <effect>
0.25 <mistake>
3    <branch>
4    <repetition>
2    <handler>
1.5  <context>
1.5  <definition>
1    if <condition>:
         break
1    if <condition>:
         continue
0.7  if <condition>:
         return <returned>
0.7  del <deleted>
""",
    "binding": """
8    <new_vector> = <vector>
3    <new_scalar> = <scalar>
2    <new_matrix> = <matrix>
3    <vector_name> = <vector>
1    <scalar_name> = <scalar>
1    <new_vector> = <vector_target> = <vector>
1    <new_function> = lambda row$, w$=<constant>: <vector:row$,w$>
""",
    "write": """
4    <vector_target> += <vector>
2    <vector_target> -= <scalar>
1    <vector_target> *= <constant>
1    <vector_target> %= 5
2    <vector_place>[:] = <vector>
1    <vector_place>[...] = <scalar>
2    <vector_place>[<index>] = <scalar>
2    <vector_place>[<index>] += <scalar>
2    <vector_place>[1:] += <vector>[:-1]
1    <vector_place>[::2] = <vector>[::2]
1    <vector_place>[<mask>] = <scalar>
1    <vector_place>[<indices>] = <vector>
1    <vector_place>[<indices>] += <scalar>
0.5  np.add.at(<vector_place>, <indices>, 1)
1    np.<binary_ufunc>(<vector>, <vector>, out=<vector_place>)
0.5  <vector_place>.fill(<constant>)
0.3  <vector_place>.sort()
1    <matrix_target> -= <vector>
1    <matrix_place>[<row_number>] = <vector>
1    <matrix_place>[:, <index>] += <scalar>
0.5  <matrix_place>.T[<index>] = <scalar>
""",
    "store": """
6    <vector_target> = <vector>
3    <scalar_target> = <scalar>
3    <scalar_target> += <scalar>
1    <matrix_target> = <matrix>
1    table[<key>] = <vector>
1    setattr(<model>, <attribute>, <vector>)
0.5  table.update(c=<vector>)
0.5  table.pop('c', None)
0.5  vars(<model>).pop('extra', None)
0.5  rates[<model>] = <scalar>
1    stack.append(<vector>)
1    stack.append(<vector>)
     <new_vector> = stack.pop(<row_number>)
0.5  stack.extend([<vector>, <vector>])
0.5  layers.reverse()
""",
    "unpacking": """
2    <vector_target>, <vector_target> = <vector>, <vector>
2    <swap>
1    <new_vector>, <new_scalar> = <vector>, <scalar>
1    <new_vector>, *rest$ = <vectors>
1    *rest$, <new_scalar> = <vector>
1    <new_scalar>, (<new_vector>, <vector_target>) = <scalar>, pair
1    <vector_place>[0], <vector_place>[-1] = <vector_place>[-1], <vector_place>[0]
0.5  <new_scalar>, <new_scalar> = divmod(<scalar>, 3)
0.5  <new_scalar>, <new_scalar> = <matrix>.shape
""",
    "effect": """
3    history.append(<value>)
1    log.append((<tag>, <scalar>))
1    print(<tag>)
1    print(<tag>, <scalar> + 0, <vector> + 0, sep='|')
1    print(f"{(<scalar>) + 0:.1f} {<index>} {(<vector>).dtype} {(<scalar>) + 0!r}")
0.5  log.append(type(<value>).__name__)
3    inexact.append(<inexact>)
1    inexact_by_tag[<tag>] = <inexact>
2    <vector_call>
1    <impure_scalar>
0.3  rng.shuffle(<vector_place>)
""",
    "mistake": """
2    if <condition>:
         raise <error>(f"bad {<index>}")
1    assert <condition>, <tag>
1    <new_scalar> = <scalar> + 1 // <index>
1    <vector_place>[:] = <vector> + table[<key>]
1    <new_vector> = <vector> + <vector>[1:]
1    <vector_place>[1:] += <vector>
1    <new_vector> = <vector>[at + <digit>]
1    <vector_place>[at * 2] = <scalar>
1    <new_scalar> = <vector>[<digit>]
0.5  <new_vector> = <vector> + <model>.extra
0.5  <new_vector> = <vector> + undefined_name
0.5  <new_scalar> = <vector>[:<index>].max()
0.5  <new_scalar> = <vector> and <scalar>
0.3  slots.other = <vector>
0.3  pair.left = <vector>
1    if <condition>:
         maybe$ = <vector>
     <new_vector> = <vector> + maybe$
1    with np.errstate(all='raise'):
         inexact.append(<vector> / (<vector> % 3))
""",
    "branch": """
3    if <condition>:
         <block>
3    if <condition>:
         <block>
     else:
         <block>
1    if (w$ := <scalar>) > 1:
         <block:w$>
     elif <condition>:
         <block:w$>
     else:
         <block>
1    if <condition>:
         either$ = <vector>
     else:
         either$ = <vector>
     <new_vector> = either$
""",
    "repetition": """
4    for j$ in range(<trips>):
         <loop:j$>
3    for row$ in <vectors>:
         <loop:row$>
1    for j$, row$ in zip(range(3), <vectors>):
         <loop:j$,row$>
1    for j$, w$ in enumerate(<vector>[:3]):
         <loop:j$,w$>
1    for w$ in <scalars>:
         <loop:w$>
     else:
         <block>
1    for j$ in range(<trips>):
         <loop:j$>
         if <condition:j$>:
             break
     else:
         <block>
     <new_scalar> = j$
1    for j$ in range(1, N):
         <vector_place>[j$] = <vector_place>[j$ - 1] + <scalar:j$>
1    total$ = 0
     for row$ in <vectors>:
         total$ += <vector:row$>
     <new_vector> = total$
2    j$ = -1
     while (j$ := j$ + 1) < 3 and <condition>:
         <loop:j$>
1    j$ = 0
     while j$ < 2:
         j$ += 1
         <loop:j$>
     else:
         <block>
""",
    "trips": """
4    3
2    2
2    steps
1    2, -1, -1
0.5  <index>
""",
    "handler": """
3    try:
         <block>
         <mistake_block>
     except <errors> as error$:
         log.append((type(error$).__name__, str(error$)))
         <block>
2    try:
         <mistake_block>
         <block>
     except <errors>:
         <block>
     else:
         <block>
     finally:
         log.append(<scalar>)
2    try:
         <block>
     finally:
         <block>
0.5  try:
         <block>
     except Exception as error$:
         raise RuntimeError(<tag>) from error$
""",
    "context": """
1    with np.errstate(all='ignore'):
         <block>
1    with np.errstate(divide='raise', invalid='raise'):
         <block>
2    with contextlib.suppress(<errors>):
         <block>
         <mistake_block>
         <block>
2    with Logged(<vector>) as row$:
         <block:row$>
1    with Logged(<vector_place>, swallows=True), np.errstate(over='ignore'):
         <mistake_block>
         <block>
1    with shifted(<vector_place>) as w$:
         <block:w$>
""",
    "definition": """
1    def local$(row$, w$=<constant>):
         <function:row$,w$>
     <new_function> = local$
     <new_vector> = local$(<vector>)
1    def <new_function>(row$, w$=<constant>):
         <function:row$,w$>
""",
    "error": """
1    ValueError
1    KeyError
1    Failure
""",
    "errors": """
6    Exception
2    (IndexError, ValueError, KeyError, ArithmeticError)
1    ERRORS
0.5  LookupError
""",
}
