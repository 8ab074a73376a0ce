"""What depends on scikit-learn: its input checks, its private names and how its releases differ.

Each family of estimators has a module that lists the private names it needs in `private`, and
exposes them as module attributes. They are looked up on first use. The module may also define
`changed_layouts()`, which names any of scikit-learn's structures that the binding cannot read.
"""
