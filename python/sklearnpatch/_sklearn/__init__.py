"""What depends on scikit-learn: its input checks, its private names and how its releases differ.

A family's module lists its names in `private`, and offers them as its own attributes. Importing it
does not look them up. It may define `changed_layouts()`, which names the structures that the
binding can no longer read.
"""
