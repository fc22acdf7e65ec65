"""SQL: DuckDB parses, optimises and executes it, and this package cuts its plan into the engine's stages.

sources         what the user names: a query, a join
views           those as one text of SQL, over the `tables`
compiler        has DuckDB optimise that text, and `translation` reads the result as `relations`
distribution    with `joins`, puts exchanges between the relations; `fragments` makes stages of what lies between
execution       runs a stage in the `database`, which `reads` feed
"""
